#ifndef TVM_CUDNN_KERNELS_LOADERS_PIXEL_LOADER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_PIXEL_LOADER_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/common/pack.cuh"

namespace tvm_cudnn::kernel {

/// Gives MmaLoop pixels as rows, and every tap of every filter as a column, straight from global
/// memory. The order of a sum's terms is free, so a lane takes 16 bytes of neighbouring channels of
/// both.
template <class Config>
struct PixelLoader {
  using Input = typename Config::Input;
  using Height = typename Config::Height;
  using Width = typename Config::Width;

  static constexpr int kChannels = Config::kChannels;
  static constexpr int kLaneChannels = 16 / sizeof(typename Input::Bits);
  static constexpr int kTerms = kChannels * 8 / kLaneChannels;
  static constexpr int kProducts = Config::kFilters * Config::kTaps;
  static constexpr int kBands = 2;
  static constexpr int kColumnTiles = CeilDiv(kProducts, 8);
  static constexpr int kDepth = 2;
  static constexpr int kTilesAtOnce = 1;
  static constexpr int kUnroll = 4;

  __device__ static bool Exists(int channel) { return kTerms % 32 == 0 || channel < kChannels; }
  __device__ int ChannelAt(int term) const {
    return term * (kLaneChannels / 8) + t * kLaneChannels;
  }

  __device__ void LoadA(int term, unsigned (&a)[kBands][kDepth][4]) const {
    const int channel = ChannelAt(term);
#pragma unroll
    for (int i = 0; i < kBands * 2; ++i) {
      const int row = top + (first_pixel + i * 8 + g) / Config::kPatchColumns;
      const int column = left + (first_pixel + i * 8 + g) % Config::kPatchColumns;
      Pack<Input, kLaneChannels> pack;
      if constexpr (Config::kPadValue != 0) pack.Fill(Config::kPadValue & 0xFF);
      if (Exists(channel) && Height::Holds(row) && Width::Holds(column)) {
        pack.Load(image + ((row * Width::kSize + column) * kChannels + channel));
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) a[i / 2][j / 2][j % 2 * 2 + i % 2] = pack.words[j];
    }
  }

  __device__ void LoadB(int term, int tile, unsigned (&b)[1][kDepth][2]) const {
    const int channel = ChannelAt(term);
    Pack<Input, kLaneChannels> pack;
    if (Exists(channel) && tile * 8 + g < kProducts)
      pack.Load(w + ((tile * 8 + g) * kChannels + channel));
#pragma unroll
    for (int j = 0; j < 4; ++j) b[0][j / 2][j % 2] = pack.words[j];
  }

  const typename Input::Bits* image;
  const typename Input::Bits* w;
  int top, left;                 // Of the patch.
  int first_pixel;               // In the patch.
  int g = threadIdx.x % 32 / 4;  // As in ptx/mma.cuh.
  int t = threadIdx.x % 4;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_PIXEL_LOADER_CUH_
