#ifndef TVM_CUDNN_KERNELS_COMMON_WALK_CUH_
#define TVM_CUDNN_KERNELS_COMMON_WALK_CUH_

#include "kernels/common/axis.cuh"

namespace tvm_cudnn::kernel {

/// An axis of the forward or the backward data pass, as a window that slides over the input.
///
/// Backward, the outputs at each remainder of the stride, a phase, are a convolution of their own
/// with every kPhases-th tap. A place of the window then has an output in each phase. kShift moves
/// the outputs, so that all the phases of a place can read the same inputs.
template <class Axis, bool kBackward, int kShift = 0>
struct Walk {
  static constexpr int kInputs = kBackward ? Axis::kOutputs : Axis::kSize;
  static constexpr int kOutputs = kBackward ? Axis::kSize : Axis::kOutputs;
  static constexpr int kPhases = kBackward ? Axis::kStride : 1;
  static constexpr int kStride = Axis::kStride / kPhases;
  static constexpr int kDilation = Axis::kDilation;
  static constexpr int kFilterTaps = Axis::kTaps;
  static constexpr int kTaps = CeilDiv(kFilterTaps, kPhases);
  static constexpr int kPlaces = CeilDiv(kOutputs + kShift, kPhases);

  /// Where the window's first tap lies in the input.
  __device__ static constexpr int Origin(int place, int phase) {
    return kBackward ? place + (phase - kShift + Axis::kPad) / kPhases - (kTaps - 1) * kDilation
                     : Axis::Origin(place);
  }

  /// The filter's tap behind one of the window's. It may be past the last, and is then zero.
  __device__ static int FilterTap(int tap, int phase) {
    return kBackward ? (phase - kShift + Axis::kPad) % kPhases + (kTaps - 1 - tap) * kPhases : tap;
  }

  __device__ static int Output(int place, int phase) { return place * kPhases + phase - kShift; }
  __device__ static bool HoldsInput(int position) { return unsigned(position) < kInputs; }
  __device__ static bool HoldsOutput(int position) { return unsigned(position) < kOutputs; }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_WALK_CUH_
