#ifndef TVM_CUDNN_KERNELS_COMMON_AXIS_CUH_
#define TVM_CUDNN_KERNELS_COMMON_AXIS_CUH_

namespace tvm_cudnn::kernel {

/// The batch, or a spatial extent. run_time_extent.cuh has the other kind.
template <int kExtent>
struct FixedExtent {
  static constexpr int kValue = kExtent;
  __device__ static int Get() { return kValue; }
};

/// One spatial axis. A problem has three, the leading ones of size 1 if its rank is lower.
template <class SizeOfX, class SizeOfY, int kSizeOfW, int kStep, int kGap, int kPadBefore>
struct Axis {
  static constexpr int kSize = SizeOfX::kValue;
  static constexpr int kOutputs = SizeOfY::kValue;
  static constexpr int kTaps = kSizeOfW;
  static constexpr int kStride = kStep;
  static constexpr int kDilation = kGap;
  static constexpr int kPad = kPadBefore;

  __device__ static int Size() { return SizeOfX::Get(); }
  __device__ static int Outputs() { return SizeOfY::Get(); }

  /// Where the first tap of an output lies in x.
  __device__ static int Origin(int output) { return output * kStride - kPadBefore; }
  __device__ static bool Holds(int position) { return unsigned(position) < Size(); }
};

__device__ constexpr int CeilDiv(int a, int b) { return (a + b - 1) / b; }

/// Takes the lowest digit off a number of mixed radix.
__device__ inline int Digit(unsigned& number, unsigned radix) {
  const unsigned digit = number % radix;
  number /= radix;
  return digit;
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_AXIS_CUH_
