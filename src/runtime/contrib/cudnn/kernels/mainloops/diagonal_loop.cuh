#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_DIAGONAL_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_DIAGONAL_LOOP_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/ptx/memory.cuh"
#include "kernels/ptx/mma.cuh"

namespace tvm_cudnn::kernel {

/// A depthwise layer on mma.sync. A product's rows are 16 columns of outputs, its terms a slot of
/// channels under two neighbouring taps, and its filter the diagonal of eight channels' weights.
/// A warp walks down kRows rows, and loads each row of the patch once for all of them.
///
/// The patch has kPitch slots in a row, whose columns lie sorted by their remainder of the stride.
template <class Layer, int kRows, int kPitch>
struct DiagonalLoop {
  using Input = typename Layer::Input;
  using Bits = typename Input::Bits;
  using Height = typename Layer::Height;
  using Width = typename Layer::Width;
  using Sums = typename Input::Sum[kRows][4];

  /// `corner` is the first slot that this lane's column reads. `weights` are those of the eight
  /// channels, which are the slot's `octet`th.
  __device__ static void Run(const uint4* corner, const Bits* weights, int octet, Sums& sums) {
    constexpr int kPerWord = 4 / sizeof(Bits), kPairs = CeilDiv(Width::kTaps, 2);
    const unsigned lane = threadIdx.x % 32, channel = octet * 8 + lane / 4;
    const unsigned place =
        channel / kPerWord == lane % 4 ? 1U << channel % kPerWord * (32 / kPerWord) : 0;
    unsigned diagonal[Height::kTaps][2 * kPairs] = {};
#pragma unroll
    for (int tap = 0; tap < Layer::kTaps; ++tap) {
      diagonal[tap / Width::kTaps][tap % Width::kTaps] =
          weights[lane / 4 * Layer::kTaps + (Layer::kFlip ? Layer::kTaps - 1 - tap : tap)] * place;
    }
#pragma unroll
    for (int i = 0; i <= (kRows - 1) * Height::kStride + (Height::kTaps - 1) * Height::kDilation;
         ++i) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        const int second = 2 * pair + 1 < Width::kTaps ? 2 * pair + 1 : 2 * pair;
        unsigned a[4];
        LdMatrix(a, corner + (lane < 16 ? SlotOf(2 * pair) : SlotOf(second)) + i * kPitch);
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          const int tap = Height::TapBetween(row, i);
          if (tap >= 0)
            Mma(Input(), sums[row], a, diagonal[tap][2 * pair], diagonal[tap][2 * pair + 1]);
        }
      }
    }
  }

  __device__ static int SlotOf(int tap) {
    return tap * Width::kDilation % Width::kStride * (kPitch / Width::kStride) +
           tap * Width::kDilation / Width::kStride;
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_MAINLOOPS_DIAGONAL_LOOP_CUH_
