#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_PLANE_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_PLANE_LOOP_CUH_

#include "kernels/ptx/bytes.cuh"
#include "kernels/ptx/mma.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace tvm_cudnn::kernel {

/// Through float16, which holds every value and which every GPU has.
__device__ inline void Mma(Float8 type, float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                           unsigned b1) {
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    const auto half = [&](unsigned word) { return AsFloat16(type, word, pair); };
    const unsigned rows[4] = {half(a[0]), half(a[1]), half(a[2]), half(a[3])};
    Mma(Float16(), sums, rows, half(b0), half(b1));
  }
}

/// A warpgroup's sums of kBands bands by kTileFilters columns, from planes in shared memory. WGMMA
/// and mma.sync read the same planes, two at a time, and leave their sums in the same lanes.
template <class Tiling>
class PlaneLoop : Tiling {
 public:
  /// Starts on kStageTaps taps. `pixels` is the address of the warpgroup's first band.
  __device__ void Multiply(unsigned pixels, unsigned weights, int first_tap) {
    if constexpr (Tiling::kWgmma && kSame<Input, Float8>) {
      ByPartialSums(pixels, weights, first_tap);
    } else if constexpr (Tiling::kWgmma) {
      ByWarpgroup(pixels, weights, first_tap, sums_);
    } else {
      ByWarp(pixels, weights, first_tap);
    }
  }

  /// Returns once all that it was given has been read.
  __device__ void Wait() {
    if constexpr (Tiling::kWgmma) WgmmaWait<0>();
  }

  /// The `i`th of this lane's sums in its upper or lower row of a band.
  __device__ auto Sum(int band, int half, int i) {
    return AfterWait(sums_[band][i / 2 * 4 + half * 2 + i % 2]);
  }

 private:
  using Tiling::kBands, Tiling::kBoxPlanes, Tiling::kChunkPlanes, Tiling::kOctetSlots,
      Tiling::kPlaneSlots, Tiling::kStageTaps, Tiling::kTileFilters;
  using typename Tiling::Input;
  using Sums = typename Input::Sum[kBands][kTileFilters / 2];

  __device__ static void ByWarpgroup(unsigned pixels, unsigned weights, int first_tap, Sums& sums) {
    const auto a = MatrixDescriptor(pixels, kBoxPlanes, kOctetSlots * kBoxPlanes, kPlaneSlots);
    const auto b = MatrixDescriptor(weights, 1, 8, kTileFilters);
    WgmmaFence();
#pragma unroll
    for (int tap = 0; tap < kStageTaps; ++tap) {
#pragma unroll
      for (int plane = 0; plane < kChunkPlanes; plane += 2) {
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          const unsigned slot =
              (Tiling::TapSlot(first_tap + tap) + Tiling::BandSlot(band)) * kBoxPlanes +
              (plane - plane % kBoxPlanes) * kPlaneSlots + plane % kBoxPlanes;
          Wgmma(Input(), sums[band], Advanced(a, slot),
                Advanced(b, (tap * kChunkPlanes + plane) * kTileFilters));
        }
      }
    }
    WgmmaCommit();
  }

  // WGMMA adds FP8's products in fewer bits than float32 has, so it gets at most 128 at a time.
  __device__ void ByPartialSums(unsigned pixels, unsigned weights, int first_tap) {
    static_assert(kStageTaps * kChunkPlanes * Tiling::kSlotTerms <= 128);
    Sums partial = {};
    ByWarpgroup(pixels, weights, first_tap, partial);
    WgmmaWait<0>();
#pragma unroll
    for (int i = 0; i < kBands * kTileFilters / 2; ++i) {
      sums_[i % kBands][i / kBands] += AfterWait(partial[i % kBands][i / kBands]);
    }
  }

  __device__ void ByWarp(unsigned pixels, unsigned weights, int first_tap) {
    const unsigned lane = threadIdx.x % 32;
    const unsigned octet = threadIdx.x / 32 % 4 * 2 + lane / 8 % 2;
    const uint4* rows =
        SharedPointer<uint4>(pixels) + lane / 16 * kPlaneSlots + octet * kOctetSlots + lane % 8;
    const uint4* columns = SharedPointer<uint4>(weights) + lane / 8 % 2 * kTileFilters + lane % 8;
#pragma unroll(kChunkPlanes* kBands* kTileFilters > 512 ? 1 : 3)
    for (int tap = 0; tap < kStageTaps; ++tap) {
#pragma unroll
      for (int plane = 0; plane < kChunkPlanes; plane += 2) {
        unsigned a[kBands][4];
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          LdMatrix(a[band], rows + Tiling::TapSlot(first_tap + tap) + plane * kPlaneSlots +
                                Tiling::BandSlot(band));
        }
#pragma unroll
        for (int column = 0; column < kTileFilters; column += 16) {
          const int octets = column + 8 < kTileFilters ? 2 : 1;
          unsigned b[4];
          LdMatrix(b, columns + (tap * kChunkPlanes + plane) * kTileFilters + column +
                          lane / 16 % octets * 8);
#pragma unroll
          for (int i = 0; i < octets * kBands; ++i) {
            Mma(Input(),
                reinterpret_cast<typename Input::Sum(*)[4]>(
                    sums_[i % kBands])[column / 8 + i / kBands],
                a[i % kBands], b[i / kBands * 2], b[i / kBands * 2 + 1]);
          }
        }
      }
    }
  }

  Sums sums_ = {};
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_MAINLOOPS_PLANE_LOOP_CUH_
