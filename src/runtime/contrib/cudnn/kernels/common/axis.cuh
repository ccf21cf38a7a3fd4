#ifndef TVM_CUDNN_KERNELS_COMMON_AXIS_CUH_
#define TVM_CUDNN_KERNELS_COMMON_AXIS_CUH_

namespace tvm_cudnn::kernel {

/// One spatial axis. A problem has three, the leading ones of size 1 if its rank is lower.
template <int kSizeOfX, int kSizeOfY, int kSizeOfW, int kStep, int kGap, int kPadBefore>
struct Axis {
  static constexpr int kSize = kSizeOfX;
  static constexpr int kOutputs = kSizeOfY;
  static constexpr int kTaps = kSizeOfW;
  static constexpr int kStride = kStep;
  static constexpr int kDilation = kGap;
  static constexpr int kPad = kPadBefore;

  /// Where the first tap of an output lies in x.
  __device__ static int Origin(int output) { return output * kStride - kPadBefore; }
  __device__ static bool Holds(int position) { return unsigned(position) < kSize; }
};

__device__ constexpr int CeilDiv(int a, int b) { return (a + b - 1) / b; }

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_AXIS_CUH_
