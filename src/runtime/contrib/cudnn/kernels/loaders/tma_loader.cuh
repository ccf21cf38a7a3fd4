#ifndef TVM_CUDNN_KERNELS_LOADERS_TMA_LOADER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_TMA_LOADER_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/loaders/pipeline.cuh"
#include "kernels/ptx/tma.cuh"

namespace tvm_cudnn::kernel {

/// Brings x and the filter into two pipelines, 128 bytes of channels at a time.
///
/// With kSharedTaps, the padded images lie end to end on a grid of kGridRows x kGridColumns each,
/// where a tap of the filter is a fixed distance. So one stage of pixels serves every tap, and
/// outputs that fall in the padding are dropped. Otherwise the grid is the output's, and each tap
/// has a stage of its own.
template <class Config>
struct TmaLoader : Config {
  using Config::kCopies, Config::kCopyPixels, Config::kFilters, Config::kFlip, Config::kGridColumns,
      Config::kGridRows, Config::kGroupChannels, Config::kGroupFilters, Config::kSharedTaps,
      Config::kTaps, Config::kTileFilters, Config::kWarpgroups;
  using typename Config::Height, typename Config::Width;

  static constexpr int kTilePixels = kWarpgroups * 64;
  static constexpr int kRowChannels = 128 / sizeof(typename Config::Input::Bits);
  using Pixels = Pipeline<Config::kPixelStages, kCopies * kCopyPixels * 128, kWarpgroups * 4>;
  using Weights = Pipeline<Config::kWeightStages, kTileFilters * 128, kWarpgroups * 4>;
  static_assert(1024 + Pixels::kBytes + Weights::kBytes + Pixels::kBarrierBytes +
                    Weights::kBarrierBytes <=
                Config::kSharedBytes);

  /// A pixel of the grid.
  struct Place {
    __device__ explicit Place(unsigned pixel)
        : column(pixel % kGridColumns),
          row(pixel / kGridColumns % kGridRows),
          image(pixel / (kGridColumns * kGridRows)) {}

    __device__ bool IsOutput() const {
      return column < Width::kOutputs && row < Height::kOutputs && image < Config::Batch::kValue;
    }

    __device__ unsigned Output() const {
      return (image * Height::kOutputs + row) * Width::kOutputs + column;
    }

    int column, row, image;
  };

  /// `base` is a multiple of 1024, as the swizzle needs.
  __device__ explicit TmaLoader(unsigned base)
      : pixels(base, base + Pixels::kBytes + Weights::kBytes),
        weights(base + Pixels::kBytes,
                base + Pixels::kBytes + Weights::kBytes + Pixels::kBarrierBytes) {
    pixels.Init();
    weights.Init();
  }

  /// The row of a stage of pixels at which a tap's operand starts.
  __device__ static int RowOf(int down, int across) {
    return kSharedTaps * (down * Height::kDilation * kGridColumns + across * Width::kDilation);
  }

  /// One thread calls this for each tile.
  __device__ void Produce(const TensorMap& x, const TensorMap& w, int tile, int first_filter,
                          bool with_weights) {
    const int first_channel = first_filter / kGroupFilters * kGroupChannels;
#pragma unroll 1
    for (int channel = 0; channel < kGroupChannels; channel += kRowChannels) {
#pragma unroll 1
      for (int tap = 0; tap < (kSharedTaps && !with_weights ? 1 : kTaps); ++tap) {
        if (!kSharedTaps || tap == 0) {
          pixels.ProducerAcquire();
#pragma unroll
          for (int copy = 0; copy < kCopies; ++copy) {
            const Place first(tile * kTilePixels + copy * kCopyPixels);
            TmaLoadIm2col(pixels.buffer() + copy * kCopyPixels * 128, x, pixels.full(),
                          first_channel + channel, Width::Origin(first.column),
                          Height::Origin(first.row), first.image,
                          tap % Width::kTaps * Width::kDilation,
                          tap / Width::kTaps * Height::kDilation);
          }
          pixels.Advance();
        }
        if (!with_weights) continue;
        weights.ProducerAcquire();
        TmaLoadBox(weights.buffer(), w, weights.full(),
                   {(kFlip ? kTaps - 1 - tap : tap) * kGroupChannels + channel, 0, 0, 0,
                    first_filter / 32});
        weights.Advance();
      }
    }
  }

  Pixels pixels;
  Weights weights;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_TMA_LOADER_CUH_
