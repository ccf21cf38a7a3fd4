// Any layer that fills the tensor cores' smallest product, forward or transposed, in either layout.
// docs/kernels.md has the pipeline.
//
//                                    kTileFilters
//     warpgroup 0, kBands bands     [    sums    ]  <- planes of a patch   <- kLoaders threads
//     warpgroup 1, kBands bands     [    sums    ]  <- planes of the filter: kept, or one more warp
#ifndef TVM_CUDNN_KERNELS_FAMILIES_TILED_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_TILED_CUH_

#include "kernels/common/tiling.cuh"
#include "kernels/epilogue/band_store.cuh"
#include "kernels/epilogue/moments.cuh"
#include "kernels/epilogue/plane_prologue.cuh"
#include "kernels/loaders/pipeline.cuh"
#include "kernels/loaders/plane_filter.cuh"
#include "kernels/loaders/plane_loader.cuh"
#include "kernels/mainloops/plane_loop.cuh"
#include "kernels/ptx/cp_async.cuh"
#include "kernels/ptx/dependent_launch.cuh"
#include "kernels/ptx/registers.cuh"
#include "kernels/ptx/tma.cuh"

namespace tvm_cudnn::kernel {

/// Writes every tile's slots of the filter.
template <class Config>
struct PackFilter {
  using Filter = PlaneFilter<Tiling<Config>>;

  __device__ static void Run(const Addresses& operands) {
    SyncGridDependency();
    const unsigned index = blockIdx.x * Config::kThreads + threadIdx.x;
    const unsigned tile = index / Filter::kTileSlots;
    if (tile >= Tiling<Config>::kFilterTiles) return;
    typename Filter::Pieces slot;
    const int place = Filter::Fetch(operands[Role::kW], typename Filter::Tile(tile),
                                    index % Filter::kTileSlots, slot);
    static_cast<uint4*>(operands.packed)[tile * Filter::kTileSlots + place] = slot.Join();
  }
};

template <class Config>
class Tiled : Tiling<Config> {
 public:
  /// There is a map of the input if TMA loads it.
  template <typename... Map>
  __device__ static void Run(const Addresses& operands, const Map&... map) {
    Tiled block(operands, (SharedAddress(SharedMemory<char>()) + 1023) / 1024 * 1024);
    if (threadIdx.x == kConsumers) (PrefetchTensorMap(map), ...);
    block.patches_.Init();
    block.weights_.Init();
    if constexpr (kChangesInput) block.ready_.Init();
    if constexpr (kWgmma) FenceAsyncProxy();
    __syncthreads();
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    // PackFilter has waited for all before it, so patches need not wait for PackFilter.
    const bool loads_patches = warp >= kConsumers / 32 && warp < (kConsumers + kLoaders) / 32;
    if constexpr (!Config::kPacked) {
      PrefetchWeights<Config>(operands);
    } else if constexpr (!Config::kFollowsPack) {
      PrefetchWeights<Config, Config::kThreads>(operands, operands.packed,
                                                Shape::kFilterTiles * Filter::kTileSlots * 16);
    }
    if (!Config::kFollowsPack || !loads_patches) SyncGridDependency();
    if (warp < kConsumers / 32) {
      if constexpr (kChangesInput) GrowRegisters<Config::kSumRegisters>();
      block.Consume(warp);
    } else if (kChangesInput && warp >= kConsumers / 32 + 4) {
      if constexpr (kChangesInput) block.ApplyPrologue();
    } else {
      if constexpr (kChangesInput) ShrinkRegisters<Config::kProducerRegisters>();
      if (loads_patches) {
        block.LoadPatches(threadIdx.x - kConsumers, map...);
      } else if constexpr (!kWeightsStay) {
        if (!kChangesInput || warp == kConsumers / 32 + 1) block.LoadWeights(threadIdx.x % 32);
      }
    }
  }

 private:
  using Shape = Tiling<Config>;
  using Config::kChunks, Config::kChangesInput, Config::kLoaders, Config::kStageTaps,
      Config::kWeightsStay, Config::kWgmma;
  using typename Shape::Slices, typename Shape::Tile;
  using Filter = PlaneFilter<Shape>;
  using Store = BandStore<Shape>;

  static constexpr bool kByTma = Config::kBoxPlanes > 1;
  static constexpr int kConsumers = Config::kWarpgroups * 128;
  static constexpr int kLanes =
      kWgmma ? 32 : 1;  // For which one frees a stage. WGMMA reads for all.
  static constexpr int kStageSlots =
      kWeightsStay ? Filter::kTileSlots : kStageTaps * Filter::kTapSlots;
  using Weights = Pipeline<Config::kWeightStages, kStageSlots * 16, kConsumers / kLanes,
                           kWeightsStay ? kConsumers
                           : kWgmma     ? 1
                                        : 32>;
  using Patches = Pipeline<Config::kPatchStages, Config::kChunkPlanes * Config::kPlaneSlots * 16,
                           kConsumers / kLanes, kByTma ? 1 : kLoaders>;
  using Ready = Pipeline<Config::kPatchStages, 0, 1, 128>;  // Patches that have had their prologue.
  static constexpr int kTurns = Weights::kBytes + Patches::kBytes;
  static constexpr int kNorms = kTurns + kConsumers / 32 * Store::kWarpBytes;
  static constexpr int kBarriers =
      kNorms + Config::kNormalizes * Config::kPlaneSlots * sizeof(PixelNorm);
  static_assert(1024 + kBarriers + Weights::kBarrierBytes + 2 * Patches::kBarrierBytes <=
                Config::kSharedBytes);

  __device__ Tiled(const Addresses& operands, unsigned base)
      : operands_(operands),
        base_(base),
        weights_(base + Patches::kBytes, base + kBarriers),
        patches_(base, base + kBarriers + Weights::kBarrierBytes),
        ready_(0, base + kBarriers + Weights::kBarrierBytes + Patches::kBarrierBytes) {}

  template <typename Body>
  __device__ static void ForEachTile(const Body& body) {
#pragma unroll 1
    for (unsigned index = blockIdx.x; index < Shape::Tiles(); index += gridDim.x) body(Tile(index));
  }

  /// Calls `body(slice of the input, chunk, its first slot of the filter)` for each stage.
  template <typename Body>
  __device__ static void ForEachPatch(const Tile& tile, const Body& body) {
#pragma unroll 1
    for (int tap = 0; tap < Slices::kTaps; ++tap) {
      int slice = tile.InputSlice(tap);
      if constexpr (Config::kPadMode != 0)
        slice = Repeated(PadMode{Config::kPadMode}, slice, Slices::Inputs());
      if (Config::kPadValue == 0 && !Slices::HoldsInput(slice)) continue;
#pragma unroll 1
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        body(slice, chunk, (tap * kChunks + chunk) * Filter::kChunkSlots);
      }
    }
  }

  __device__ const uint4* Packed(const Tile& tile) const {
    return static_cast<const uint4*>(operands_.packed) + tile.filter_tile * Filter::kTileSlots;
  }

  template <typename... Map>
  __device__ void LoadPatches(unsigned thread, const Map&... map) {
    if (kByTma && thread != 0) return;
    bool first = true;
    ForEachTile([&](const Tile& tile) {
      ForEachPatch(tile, [&](int slice, int chunk, int) {
        patches_.ProducerWait();
        if constexpr (kByTma) {
          PlaneLoader<Shape>::Load(map..., tile, slice, chunk, patches_.buffer(), patches_.full());
        } else {
          PlaneLoader<Shape>(operands_[Shape::kInput], tile, slice)
              .Load(thread, chunk, patches_.buffer(), patches_.full());
        }
        patches_.Advance();
      });
      if (Config::kFollowsPack && first) SyncGridDependency();
      first = false;
    });
  }

  __device__ void ApplyPrologue() {
    ShrinkRegisters<Config::kPrologueRegisters>();
    ForEachTile([&](const Tile& tile) {
      ForEachPatch(tile, [&](int slice, int chunk, int) {
        const PlanePrologue<Shape> prologue(operands_, tile, slice,
                                            SharedPointer<PixelNorm>(base_ + kNorms));
        if constexpr (Config::kNormalizes) {
          if (chunk == 0) prologue.FindNorms();
        }
        patches_.ConsumerWait();
        prologue.Run(chunk, patches_.buffer());
        FenceAsyncProxy();
        MbarrierArrive(ready_.full());
        patches_.Advance();
        ready_.Advance();
      });
    });
  }

  /// Each of kCopiers threads copies its share of a stage of packed weights.
  template <int kCopiers>
  __device__ void CopyWeights(const uint4* slots, int thread) const {
#pragma unroll 4
    for (int i = thread; i < kStageSlots; i += kCopiers) {
      CpAsync<16>(weights_.buffer() + i * 16, slots + i, 16);
    }
    CpAsyncArrive(weights_.full());
  }

  __device__ void LoadWeights(int lane) {
    if (kWgmma && lane != 0) return;
    ForEachTile([&](const Tile& tile) {
      ForEachPatch(tile, [&](int, int, int first) {
#pragma unroll 1
        for (int slot = first; slot < first + Filter::kChunkSlots; slot += kStageSlots) {
          if constexpr (kWgmma) {
            weights_.ProducerAcquire();
            TmaLoadBytes(weights_.buffer(), Packed(tile) + slot, kStageSlots * 16, weights_.full());
          } else {
            weights_.ProducerWait();
            CopyWeights<32>(Packed(tile) + slot, lane);
          }
          weights_.Advance();
        }
      });
    });
    CpAsyncWaitAll();
  }

  // All of a block's tiles have the same filters, if the weights stay.
  __device__ void KeepWeights() const {
    const Tile tile(blockIdx.x);
    if constexpr (Config::kPacked) {
      CopyWeights<kConsumers>(Packed(tile), threadIdx.x);
    } else {
      constexpr int kShare = CeilDiv(kStageSlots, kConsumers);
      constexpr int kAtOnce = CeilDiv(kShare, CeilDiv(kShare * Filter::Pieces::kRegisters, 40));
#pragma unroll 1
      for (int first = threadIdx.x; first < kStageSlots; first += kAtOnce * kConsumers) {
        typename Filter::Pieces slots[kAtOnce];
        int places[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int index = first + i * kConsumers;
          places[i] =
              index < kStageSlots ? Filter::Fetch(operands_[Role::kW], tile, index, slots[i]) : -1;
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (places[i] >= 0) SharedPointer<uint4>(weights_.buffer())[places[i]] = slots[i].Join();
        }
      }
      MbarrierArrive(weights_.full());
    }
    weights_.ConsumerWait();
    if constexpr (kWgmma) FenceAsyncProxy();
  }

  template <class Stages>
  __device__ static void Release(Stages& stages, PlaneLoop<Shape>& loop) {
    loop.Wait();
    if (threadIdx.x % kLanes == 0) MbarrierArrive(stages.empty());
    stages.Advance();
  }

  __device__ void Consume(int warp) {
    if constexpr (kWeightsStay) KeepWeights();
    const int first_band = warp / 4 * Config::kBands;
    RunningMoments<4, (Config::kStatisticsRows > 1)> moments;
    unsigned index = blockIdx.x;
    ForEachTile([&](const Tile& tile) {
      const Store store(operands_, tile, first_band);
      store.Prefetch();
      PlaneLoop<Shape> loop;
      ForEachPatch(tile, [&](int, int, int first_slot) {
        if constexpr (kChangesInput) {
          ready_.ConsumerWait();
          ready_.Advance();
        } else {
          patches_.ConsumerWait();
        }
        if constexpr (kWgmma && !kByTma) FenceAsyncProxy();
#pragma unroll 1
        for (int tap = 0; tap < Shape::kPatchTaps; tap += kStageTaps) {
          if constexpr (!kWeightsStay) weights_.ConsumerWait();
          loop.Multiply(
              patches_.buffer() + Shape::BandSlot(first_band) * Config::kBoxPlanes * 16,
              weights_.buffer() + kWeightsStay * (first_slot + tap * Filter::kTapSlots) * 16, tap);
          if constexpr (!kWeightsStay) Release(weights_, loop);
        }
        Release(patches_, loop);
      });
      store.Run(loop,
                SharedPointer<typename Store::Sum>(base_ + kTurns + warp * Store::kWarpBytes));
      if constexpr (Config::kStatisticsRows > 0) {
        // Of a sample's tiles, the block has every kWalkers-th.
        const unsigned tiles = Shape::Tiles() / (Config::Batch::kValue * Shape::kFilterTiles);
        const unsigned place = index / Shape::kFilterTiles % tiles;
        index += gridDim.x;
        store.AddTo(moments);
        if (place + Config::kWalkers < tiles) return;
        store.Leave(moments, place % Config::kWalkers);
        moments = {};
      }
    });
  }

  const Addresses& operands_;
  unsigned base_;
  Weights weights_;
  Patches patches_;
  Ready ready_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_TILED_CUH_
