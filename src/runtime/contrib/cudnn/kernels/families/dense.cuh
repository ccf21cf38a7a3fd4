// Many channels and wide groups on Hopper, channels last. docs/kernels.md has the pipeline.
//
//                              kTileFilters
//     warpgroup 0, 64 pixels  [    sums    ]  <- WGMMA <- stages <- TMA <- one more warp
//     warpgroup 1, 64 pixels  [    sums    ]
#ifndef TVM_CUDNN_KERNELS_FAMILIES_DENSE_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_DENSE_CUH_

#include "kernels/epilogue/fixed.cuh"
#include "kernels/epilogue/padding_sums.cuh"
#include "kernels/loaders/tma_loader.cuh"
#include "kernels/mainloops/wgmma_loop.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
struct Dense : Config {
  using Config::kAtOnce, Config::kGroupFilters, Config::kTileFilters, Config::kWarpgroups;
  using typename Config::Epilogue;
  using Loader = TmaLoader<Config>;

  static constexpr int kGroupTiles = CeilDiv(kGroupFilters, kTileFilters);
  static constexpr int kFilterTiles = Config::kGroups * kGroupTiles;
  static constexpr int kPixelTiles = CeilDiv(
      Config::Batch::kValue * Config::kGridRows * Config::kGridColumns, Loader::kTilePixels);

  __device__ static bool IsInGroup(int first_filter, int column) {
    return kGroupFilters % kTileFilters == 0 ||
           first_filter % kGroupFilters + column < kGroupFilters;
  }

  // The filter's tensor map orders each 32 filters so that a lane holds eight neighbouring
  // channels.
  __device__ static void Consume(const Addresses& operands, int warpgroup, int tile,
                                 int first_filter, Loader& loader) {
    const int first_pixel = tile * Loader::kTilePixels + warpgroup * 64 +
                            threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
    const int first_channel = first_filter + threadIdx.x % 4 * 8;
    const auto for_each_output = [&](int first, const auto& body) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const typename Loader::Place place(first_pixel + half * 8);
        const unsigned pixel = place.Output();
        const long long offset =
            Anchor(static_cast<long long>(pixel) * Config::kFilters + first_channel);
        if (!place.IsOutput()) continue;
#pragma unroll
        for (int channel = first; channel < first + kAtOnce; channel += 32) {
          if (IsInGroup(first_filter, channel)) {
            body((half * kAtOnce + channel - first) / 32, SliceOffset{offset + channel, pixel},
                 first_channel + channel);
          }
        }
      }
    };
#pragma unroll
    for (int first = 0; first < kTileFilters; first += kAtOnce) {
      for_each_output(first,
                      [&](int, SliceOffset offset, int) { Epilogue::Prefetch(operands, offset); });
    }
    WgmmaLoop<Config> loop;
    if constexpr (Config::kPadValue != 0) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const typename Loader::Place place(first_pixel + half * 8);
        const int* sums =
            PaddingSums<Config>::At(operands, place.row, place.column) + first_channel;
#pragma unroll
        for (int column = 0; column < kTileFilters; column += 32) {
          const auto* pairs =
              reinterpret_cast<const uint2*>(sums + (IsInGroup(first_filter, column) ? column : 0));
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const uint2 pair = Read(pairs + i);
            loop.Start(half, column, 2 * i) = pair.x;
            loop.Start(half, column, 2 * i + 1) = pair.y;
          }
        }
      }
    }
    loop.Run(loader, warpgroup);
#pragma unroll
    for (int first = 0; first < kTileFilters; first += kAtOnce) {
      Finish<2 * kAtOnce / 32, 8>(
          Epilogue(), operands, [&](const auto& body) { for_each_output(first, body); },
          [&](int vector, int i) {
            return loop.Sum(vector * 32 / kAtOnce, first + vector * 32 % kAtOnce, i);
          });
    }
  }

  __device__ static void Run(const Addresses& operands, const TensorMap& x, const TensorMap& w) {
    Loader loader((SharedAddress(SharedMemory<char>()) + 1023) / 1024 * 1024);
    if (threadIdx.x == kWarpgroups * 128) {
      PrefetchTensorMap(x);
      PrefetchTensorMap(w);
    }
    FenceAsyncProxy();
    __syncthreads();
    PrefetchWeights<Config>(operands);
    SyncGridDependency();

    // A block keeps its filters, so that their weights can stay in shared memory if they fit.
    const int group = blockIdx.x % kFilterTiles / kGroupTiles;
    const int first_filter = group * kGroupFilters + blockIdx.x % kGroupTiles * kTileFilters;
    const int first_tile = blockIdx.x / kFilterTiles;
    const int tile_step = gridDim.x / kFilterTiles;
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    if (warpgroup < kWarpgroups) {
#pragma unroll 1
      for (int tile = first_tile; tile < kPixelTiles; tile += tile_step) {
        Consume(operands, warpgroup, tile, first_filter, loader);
      }
    } else if (threadIdx.x % 32 == 0) {
#pragma unroll 1
      for (int tile = first_tile; tile < kPixelTiles; tile += tile_step) {
        loader.Produce(x, w, tile, first_filter, !Config::kWeightsStay || tile == first_tile);
      }
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_DENSE_CUH_
