#ifndef TVM_CUDNN_KERNELS_PTX_TYPES_CUH_
#define TVM_CUDNN_KERNELS_PTX_TYPES_CUH_

namespace tvm_cudnn::kernel {

// An element type is a tag. These three lie in 32-bit words, which Widen reads and Narrow makes.
struct Float32 {
  using Bits = unsigned;
};
struct Float16 {
  using Bits = unsigned short;
};
struct BFloat16 {
  using Bits = unsigned short;
};

template <typename T>
struct Native {
  using Bits = T;
};
using Int8 = Native<signed char>;
using Int32 = Native<int>;
using Float64 = Native<double>;

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_TYPES_CUH_
