// Few output channels, channels last. Each pixel of a patch is multiplied once by every tap of
// every filter, and the outputs then add up these partial sums from shared memory.
//
//                     channels     filters * taps
//     patch's pixels  [   x   ] -> [  partials  ] -> kRows x kColumns outputs
#ifndef TVM_CUDNN_KERNELS_FAMILIES_FEW_OUTPUTS_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_FEW_OUTPUTS_CUH_

#include "kernels/epilogue/fixed.cuh"
#include "kernels/loaders/pixel_loader.cuh"
#include "kernels/mainloops/mma_loop.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
struct FewOutputs : Config {
  using Config::kColumns, Config::kFilters, Config::kPatchColumns, Config::kRows, Config::kTaps,
      Config::kThreads;
  using typename Config::Height, typename Config::Input, typename Config::Width;
  using Loader = PixelLoader<Config>;
  using Sum = typename Input::Sum;
  using Partials = Sum[kFilters * kTaps][Config::kPitch];
  static_assert(sizeof(Partials) <= Config::kSharedBytes);

  static constexpr int kTilesAcross = CeilDiv(Width::kOutputs, kColumns);
  static constexpr int kTilesDown = CeilDiv(Height::kOutputs, kRows);
  static constexpr int kWarpPixels = Loader::kBands * 16;

  __device__ static void Multiply(const Loader& loader, Partials& partials) {
    typename MmaLoop<Loader>::Sums sums = {};
    MmaLoop<Loader>::Run(loader, sums);
#pragma unroll
    for (int tile = 0; tile < Loader::kColumnTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < Loader::kBands * 4; ++i) {
        const int column = tile * 8 + loader.t * 2 + i % 2;
        if (column < kFilters * kTaps) {
          partials[column][loader.first_pixel + i / 2 * 8 + loader.g] = sums[i / 4][tile][i % 4];
        }
      }
    }
  }

  __device__ static void Run(const Addresses& operands) {
    Partials& partials = *SharedMemory<Partials>();
    SyncGridDependency();
    const int first_column = blockIdx.x % kTilesAcross * kColumns;
    const int first_row = blockIdx.x / kTilesAcross % kTilesDown * kRows;
    const long long image = blockIdx.x / (kTilesAcross * kTilesDown);
#pragma unroll 1
    for (int pixel = threadIdx.x / 32 * kWarpPixels; pixel < Config::kPatchRows * kPatchColumns;
         pixel += kThreads / 32 * kWarpPixels) {
      Multiply({operands.Get<Input>(Role::kX) +
                    image * (Height::kSize * Width::kSize * Config::kChannels),
                operands.Get<Input>(Role::kW), Height::Origin(first_row),
                Width::Origin(first_column), pixel},
               partials);
    }
    __syncthreads();

    for (int i = threadIdx.x; i < kRows * kColumns * kFilters; i += kThreads) {
      const int filter = i % kFilters;
      const int column = i / kFilters % kColumns;
      const int row = i / (kFilters * kColumns);
      if (first_row + row >= Height::kOutputs || first_column + column >= Width::kOutputs) continue;
      Sum sum = 0;
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const int down = row * Height::kStride + tap / Width::kTaps * Height::kDilation;
        const int across = column * Width::kStride + tap % Width::kTaps * Width::kDilation;
        sum += partials[filter * kTaps + (Config::kFlip ? kTaps - 1 - tap : tap)]
                       [down * kPatchColumns + across];
      }
      const long long pixel =
          (image * Height::kOutputs + first_row + row) * Width::kOutputs + first_column + column;
      Finish<1, 1>(
          typename Config::Epilogue(), operands,
          [&](const auto& body) { body(0, pixel * kFilters + filter, filter); },
          [&](int, int) { return sum; });
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_FEW_OUTPUTS_CUH_
