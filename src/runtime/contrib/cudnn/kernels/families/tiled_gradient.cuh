// The filter's gradient for narrow layers, on the `tiled` family's planes. The sums run over
// pixels, so both operands are read transposed. A block has one tap in depth and one chunk of the
// terms.
//
//                         the patch's taps * kChunkPlanes * 8 terms
//     kTileFilters      [ warp 0 ][ warp 1 ] ...     <- mma.sync <- planes of dy, planes of x
//                       the same again for each of kPixelWarps shares of the pixels
#ifndef TVM_CUDNN_KERNELS_FAMILIES_TILED_GRADIENT_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_TILED_GRADIENT_CUH_

#include "kernels/common/tiling.cuh"
#include "kernels/epilogue/add_parts.cuh"
#include "kernels/loaders/pipeline.cuh"
#include "kernels/loaders/plane_loader.cuh"
#include "kernels/ptx/mma.cuh"

namespace tvm_cudnn::kernel {

/// dy as the input of a 1x1 layer with the same tiles, whose chunks are the tiles of filters.
template <class Config>
struct GradientAsInput : Config {
  template <class Of>
  using Pointwise = Axis<FixedExtent<Of::kOutputs>, FixedExtent<Of::kOutputs>, 1, 1, 1, 0>;
  using Depth = Pointwise<typename Config::Depth>;
  using Height = Pointwise<typename Config::Height>;
  using Width = Pointwise<typename Config::Width>;
  static constexpr int kChannels = Config::kFilters;
  static constexpr int kFoldedTaps = 1, kRowStep = 1, kColumnStep = 1, kLead = 0;
  static constexpr int kPaired = !Config::kChannelsLast && Width::kSize % 2 == 0;
  static constexpr int kPieceTerms = Config::kGradientPieceTerms;
  static constexpr int kChunks = Tiling<Config>::kSetTiles, kChunkPlanes = Config::kTileFilters / 8;
  static constexpr int kPatchRows = Tiling<Config>::kTileRows,
                       kPatchColumns = Tiling<Config>::kTileColumns;
  static constexpr int kPitch = kPatchColumns, kPlaneSlots = Config::kGradientPlaneSlots;
};

template <class Config>
class TiledGradient : Tiling<Config> {
 public:
  __device__ static void Run(const Addresses& operands) {
    TiledGradient block(SharedAddress(SharedMemory<char>()));
    block.stages_.Init();
    __syncthreads();
    SyncGridDependency();
    if (threadIdx.x < kWarps * 32) {
      block.Consume(static_cast<float*>(operands.workspace));
    } else {
      block.Load(operands, threadIdx.x - kWarps * 32);
    }
  }

 private:
  using X = Tiling<Config>;
  using Dy = Tiling<GradientAsInput<Config>>;
  using Config::kChunkPlanes, Config::kColumnWarps, Config::kLoaders, Config::kPixelWarps,
      Config::kWarpPairs;

  static constexpr int kWarps = kColumnWarps * kPixelWarps;
  static constexpr int kPairs = X::kPatchTaps * kChunkPlanes / 2;  // Of planes, under each tap.
  static constexpr int kRowTiles = Config::kTileFilters / 16;
  static constexpr int kInputBytes = kChunkPlanes * X::kPlaneSlots * 16;
  using Stages = Pipeline<Config::kStages, kInputBytes + Dy::kChunkPlanes * Dy::kPlaneSlots * 16,
                          kWarps * 32, 2 * kLoaders>;
  using Sums = float[kWarpPairs][kRowTiles][2][4];
  static_assert(Stages::kBytes + Stages::kBarrierBytes <= Config::kSharedBytes);

  __device__ explicit TiledGradient(unsigned base)
      : stages_(base, base + Stages::kBytes), first_(blockIdx.x) {
    chunk_ = Digit(first_, Config::kChunks);
    depth_tap_ = Digit(first_, X::Slices::kTaps);
  }

  template <typename Body>
  __device__ void ForEachTile(const Body& body) {
#pragma unroll 1
    for (unsigned index = first_; index < X::Tiles();
         index += Config::kBlockParts * X::kFilterTiles) {
      if (!X::Slices::HoldsInput(typename X::Tile(index).InputSlice(depth_tap_))) continue;
      body(index);
      stages_.Advance();
    }
  }

  __device__ void Load(const Addresses& operands, unsigned thread) {
    ForEachTile([&](unsigned index) {
      stages_.ProducerWait();
      if (thread < kLoaders) {
        const typename X::Tile tile(index);
        PlaneLoader<X>(operands[Role::kX], tile, tile.InputSlice(depth_tap_))
            .Load(thread, chunk_, stages_.buffer(), stages_.full());
      } else {
        const typename Dy::Tile tile(index);
        PlaneLoader<Dy>(operands[Role::kY], tile, tile.slice)
            .Load(thread - kLoaders, tile.first / Config::kTileFilters,
                  stages_.buffer() + kInputBytes, stages_.full());
      }
    });
  }

  template <class Shape>
  __device__ static int OctetSlot(unsigned octet) {
    return Shape::BandSlot(octet / 8) + octet % 8 * Shape::kOctetSlots;
  }

  __device__ void Consume(float* workspace) {
    const unsigned lane = threadIdx.x % 32;
    const int first_pair = threadIdx.x / 32 % kColumnWarps * kWarpPairs;
    const int share = threadIdx.x / 32 / kColumnWarps;
    int slots[kWarpPairs];
#pragma unroll
    for (int i = 0; i < kWarpPairs; ++i) {
      unsigned pair = first_pair + i < kPairs ? first_pair + i : 0;
      const int plane = Digit(pair, kChunkPlanes / 2) * 2 + lane / 16;
      slots[i] = plane * X::kPlaneSlots + X::TapSlot(pair) + lane % 8;
    }
    Sums sums = {};
    ForEachTile([&](unsigned) {
      stages_.ConsumerWait();
      const uint4* x = SharedPointer<uint4>(stages_.buffer());
      const uint4* dy = x + kInputBytes / 16 + lane / 8 % 2 * Dy::kPlaneSlots + lane % 8;
#pragma unroll 1
      for (int octet = 2 * share; octet < 8 * Config::kBands; octet += 2 * kPixelWarps) {
        Multiply(dy + OctetSlot<Dy>(octet + lane / 16), x + OctetSlot<X>(octet + lane / 8 % 2),
                 slots, sums);
      }
      MbarrierArrive(stages_.empty());
    });
    const int part = first_ / X::kFilterTiles * kPixelWarps + share;
    Store(sums, first_pair,
          workspace + part * (Config::kFilters * Config::kGroupChannels * Config::kTaps));
  }

  __device__ static void Multiply(const uint4* dy, const uint4* x, const int (&slots)[kWarpPairs],
                                  Sums& sums) {
    unsigned a[kRowTiles][4];
#pragma unroll
    for (int row = 0; row < kRowTiles; ++row)
      LdMatrix<true>(a[row], dy + row * 2 * Dy::kPlaneSlots);
#pragma unroll
    for (int pair = 0; pair < kWarpPairs; ++pair) {
      unsigned b[4];
      LdMatrix<true>(b, x + slots[pair]);
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles; ++i) {
        Mma(typename Config::Input(), sums[pair][i / 2][i % 2], a[i / 2], b[i % 2 * 2],
            b[i % 2 * 2 + 1]);
      }
    }
  }

  __device__ void Store(const Sums& sums, int first_pair, float* part) const {
    const typename X::Tile tile(first_);
#pragma unroll
    for (int i = 0; i < kWarpPairs * 4; ++i) {
      unsigned tap = first_pair + i / 4;
      const int plane = chunk_ * kChunkPlanes + Digit(tap, kChunkPlanes / 2) * 2 + i / 2 % 2;
      const unsigned term = plane * 8 + threadIdx.x % 4 * 2 + i % 2;
      const unsigned input = term % X::kSetInputs;
      const int filter_tap =
          (depth_tap_ * X::kPatchTaps + tap) * Config::kFoldedTaps + term / X::kSetInputs;
#pragma unroll
      for (int row = 0; row < 2 * kRowTiles; ++row) {
        const unsigned output = tile.first + row * 8 + threadIdx.x % 32 / 4;
        if (tap < X::kPatchTaps && term < X::kTerms && output < X::kSetOutputs &&
            output / Config::kGroupFilters == input / Config::kGroupChannels) {
          part[X::FilterOffset(tile.set * X::kSetOutputs + output, input % Config::kGroupChannels,
                               filter_tap)] = sums[i / 4][row / 2][i / 2 % 2][row % 2 * 2 + i % 2];
        }
      }
    }
  }

  Stages stages_;
  unsigned first_;  // The block's first tile.
  int chunk_, depth_tap_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_TILED_GRADIENT_CUH_
