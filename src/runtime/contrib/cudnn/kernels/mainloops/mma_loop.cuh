#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_MMA_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_MMA_LOOP_CUH_

#include "kernels/ptx/mma.cuh"

namespace tvm_cudnn::kernel {

/// A warp's sums of kBands bands of 16 rows by kColumnTiles tiles of 8 columns, on mma.sync.
///
/// The loader cuts the kTerms terms into steps of kDepth * 16, of which kUnroll make a turn of the
/// loop. `LoadA(first term, a)` gives a step's fragments for all the bands, and
/// `LoadB(first term, first tile, b)` those for kTilesAtOnce tiles. Both start as zeros. A
/// term is 16 bits of a row, which may be two elements.
template <class Loader>
struct MmaLoop {
  static constexpr int kBands = Loader::kBands;
  static constexpr int kDepth = Loader::kDepth;
  static constexpr int kTilesAtOnce = Loader::kTilesAtOnce;
  using Sums = typename Loader::Input::Sum[kBands][Loader::kColumnTiles][4];

  __device__ static void Run(const Loader& loader, Sums& sums) {
#pragma unroll(Loader::kUnroll)
    for (int term = 0; term < Loader::kTerms; term += kDepth * 16) {
      unsigned a[kBands][kDepth][4] = {};
      loader.LoadA(term, a);
#pragma unroll
      for (int tile = 0; tile < Loader::kColumnTiles; tile += kTilesAtOnce) {
        unsigned b[kTilesAtOnce][kDepth][2] = {};
        loader.LoadB(term, tile, b);
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
#pragma unroll
          for (int i = 0; i < kTilesAtOnce * kDepth; ++i) {
            const unsigned(&pair)[2] = b[i / kDepth][i % kDepth];
            Mma(typename Loader::Input(), sums[band][tile + i / kDepth], a[band][i % kDepth],
                pair[0], pair[1]);
          }
        }
      }
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_MAINLOOPS_MMA_LOOP_CUH_
