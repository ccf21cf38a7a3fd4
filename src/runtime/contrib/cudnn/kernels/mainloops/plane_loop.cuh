#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_PLANE_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_PLANE_LOOP_CUH_

#include "kernels/ptx/mma.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace tvm_cudnn::kernel {

/// A warpgroup's sums of kBands bands by kTileFilters columns, from planes in shared memory. WGMMA
/// and mma.sync read the same planes, two at a time, and leave their sums in the same lanes.
template <class Tiling>
class PlaneLoop : Tiling {
 public:
  /// Starts on kStageTaps taps. `pixels` is the address of the warpgroup's first band.
  __device__ void Multiply(unsigned pixels, unsigned weights, int first_tap) {
    if constexpr (Tiling::kWgmma) {
      ByWarpgroup(pixels, weights, first_tap);
    } else {
      ByWarp(pixels, weights, first_tap);
    }
  }

  /// Returns once all that it was given has been read.
  __device__ void Wait() {
    if constexpr (Tiling::kWgmma) WgmmaWait<0>();
  }

  /// The `i`th of this lane's sums in its upper or lower row of a band.
  __device__ float Sum(int band, int half, int i) {
    return AfterWait(sums_[band][i / 2 * 4 + half * 2 + i % 2]);
  }

 private:
  using Tiling::kBands, Tiling::kBoxPlanes, Tiling::kChunkPlanes, Tiling::kOctetSlots,
      Tiling::kPlaneSlots, Tiling::kStageTaps, Tiling::kTileFilters;
  using typename Tiling::Input;

  __device__ void ByWarpgroup(unsigned pixels, unsigned weights, int first_tap) {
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
          Wgmma(Input(), sums_[band], Advanced(a, slot),
                Advanced(b, (tap * kChunkPlanes + plane) * kTileFilters));
        }
      }
    }
    WgmmaCommit();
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
            Mma(Input(), reinterpret_cast<float(*)[4]>(sums_[i % kBands])[column / 8 + i / kBands],
                a[i % kBands], b[i / kBands * 2], b[i / kBands * 2 + 1]);
          }
        }
      }
    }
  }

  float sums_[kBands][kTileFilters / 2] = {};
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_MAINLOOPS_PLANE_LOOP_CUH_
