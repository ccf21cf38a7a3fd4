#ifndef TVM_CUDNN_KERNELS_COMMON_WALK_CUH_
#define TVM_CUDNN_KERNELS_COMMON_WALK_CUH_

#include "kernels/common/axis.cuh"

namespace tvm_cudnn::kernel {

/// An axis of the forward or the backward data pass, as a window that slides over the input. A
/// place of the window has kPhases neighbouring outputs.
///
/// Backward, kPhases is the stride, and each phase is a convolution with every kPhases-th tap.
/// kShift moves the outputs, so that all the phases of a place can read the same inputs. Forward,
/// the window covers all that its phases read.
template <class Axis, bool kBackward, int kForwardPhases = 1, int kShift = 0>
struct Walk {
  static constexpr int kPhases = kBackward ? Axis::kStride : kForwardPhases;
  static constexpr int kStride = kBackward ? 1 : Axis::kStride * kPhases;
  static constexpr int kDilation = Axis::kDilation;
  static constexpr int kFilterTaps = Axis::kTaps;
  static constexpr int kTaps =
      kBackward ? CeilDiv(kFilterTaps, kPhases) : kFilterTaps + (kPhases - 1) * Axis::kStride;

  __device__ static int Inputs() { return kBackward ? Axis::Outputs() : Axis::Size(); }
  __device__ static int Outputs() { return kBackward ? Axis::Size() : Axis::Outputs(); }
  __device__ static int Places() { return CeilDiv(Outputs() + kShift, kPhases); }

  /// Where the window's first tap lies in the input.
  __device__ static int Origin(int place, int phase) {
    return kBackward ? place + (phase - kShift + Axis::kPad) / kPhases - (kTaps - 1) * kDilation
                     : Axis::Origin(place * kPhases);
  }

  /// The filter's tap behind one of the window's, or kFilterTaps or more if there is none.
  __device__ static unsigned FilterTap(int tap, int phase) {
    return kBackward ? (phase - kShift + Axis::kPad) % kPhases + (kTaps - 1 - tap) * kPhases
                     : tap - phase * Axis::kStride;
  }

  __device__ static int Output(int place, int phase) { return place * kPhases + phase - kShift; }
  __device__ static bool HoldsInput(int position) { return unsigned(position) < Inputs(); }
  __device__ static bool HoldsOutput(int position) { return unsigned(position) < Outputs(); }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_WALK_CUH_
