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

  // For a tile of outputs, whose inputs count from its Origin. Negative where there is none.
  __device__ static int InputOf(int output, int tap) { return output * kStride + tap * kDilation; }
  __device__ static int TapBetween(int output, int input) {
    const int reach = input - output * kStride;
    return reach >= 0 && reach % kDilation == 0 && reach / kDilation < kTaps ? reach / kDilation
                                                                             : -1;
  }
};

/// The same for backward data, which reads dy. A tile starts at a multiple of the stride.
template <class Forward>
struct TransposedAxis {
  static constexpr int kTaps = Forward::kTaps;
  static constexpr int kStride = Forward::kStride;
  static constexpr int kDilation = Forward::kDilation;
  static constexpr int kOverhang = (kTaps - 1) * kDilation - Forward::kPad;
  // The inputs before a tile's own first one, rounded down.
  static constexpr int kBefore =
      kOverhang >= 0 ? kOverhang / kStride : (kOverhang - kStride + 1) / kStride;

  __device__ static int Size() { return Forward::Outputs(); }
  __device__ static int Outputs() { return Forward::Size(); }
  __device__ static int Origin(int output) { return output / kStride - kBefore; }
  __device__ static bool Holds(int position) { return unsigned(position) < Size(); }

  __device__ static int InputOf(int output, int tap) {
    const int reach = output + Forward::kPad - tap * kDilation + kBefore * kStride;
    return reach >= 0 && reach % kStride == 0 ? reach / kStride : -1;
  }
  __device__ static int TapBetween(int output, int input) {
    const int reach = output + Forward::kPad - (input - kBefore) * kStride;
    return reach >= 0 && reach % kDilation == 0 && reach / kDilation < kTaps ? reach / kDilation
                                                                             : -1;
  }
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
