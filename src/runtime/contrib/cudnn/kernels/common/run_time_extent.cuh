#ifndef TVM_CUDNN_KERNELS_COMMON_RUN_TIME_EXTENT_CUH_
#define TVM_CUDNN_KERNELS_COMMON_RUN_TIME_EXTENT_CUH_

namespace tvm_cudnn::kernel {

// Each plan loads its own copy of the cubin, and fills this in.
extern "C" {
__constant__ int run_time_extents[7];
}

template <int kIndex>
struct RunTimeExtent {
  static constexpr int kValue = 0;  // A kernel that has this kind of extent never reads it.
  __device__ static int Get() { return run_time_extents[kIndex]; }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_RUN_TIME_EXTENT_CUH_
