#ifndef TVM_CUDNN_KERNELS_PTX_TYPES_CUH_
#define TVM_CUDNN_KERNELS_PTX_TYPES_CUH_

namespace tvm_cudnn::kernel {

// An element type is a tag. These lie in 32-bit words, which Widen reads and Narrow makes. `Sum` is
// what the tensor cores add its products in, and `Weight` is the filter's type beside it.
template <typename Self, typename Unsigned>
struct Float {
  using Bits = Unsigned;
  using Sum = float;
  using Weight = Self;
};
struct Float32 : Float<Float32, unsigned> {};
struct Float16 : Float<Float16, unsigned short> {};
struct BFloat16 : Float<BFloat16, unsigned short> {};
struct Float8 : Float<Float8, unsigned char> {};

/// A 16-bit output that is clamped to 0 and, unless that is 0, kMost. The conversion does it for
/// less.
template <typename Type, int kMost>
struct Clamped : Type {};

template <bool kSigned>
struct Byte {
  using Bits = unsigned char;
  using Sum = int;
  using Weight = Byte<true>;
};
using Int8 = Byte<true>;
using UInt8 = Byte<false>;

template <typename T>
struct Native {
  using Bits = T;
};
using Int32 = Native<int>;
using Float64 = Native<double>;

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_TYPES_CUH_
