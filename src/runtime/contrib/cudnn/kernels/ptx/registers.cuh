#ifndef TVM_CUDNN_KERNELS_PTX_REGISTERS_CUH_
#define TVM_CUDNN_KERNELS_PTX_REGISTERS_CUH_

namespace tvm_cudnn::kernel {

// A warpgroup gives registers up, or waits for those that others have given up.

template <int kCount>
__device__ void ShrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ void GrowRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_REGISTERS_CUH_
