#ifndef TVM_CUDNN_KERNELS_PTX_DEPENDENT_LAUNCH_CUH_
#define TVM_CUDNN_KERNELS_PTX_DEPENDENT_LAUNCH_CUH_

namespace tvm_cudnn::kernel {

/// With programmatic dependent launch a kernel starts while the one before it still runs, so it
/// must call this before it touches global memory. It lets the next kernel start in turn.
__device__ inline void SyncGridDependency() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_DEPENDENT_LAUNCH_CUH_
