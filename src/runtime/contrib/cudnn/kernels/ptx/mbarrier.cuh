#ifndef TVM_CUDNN_KERNELS_PTX_MBARRIER_CUH_
#define TVM_CUDNN_KERNELS_PTX_MBARRIER_CUH_

namespace tvm_cudnn::kernel {

__device__ inline void MbarrierInit(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void MbarrierArrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives, and makes the phase wait for this many bytes from TMA too.
__device__ inline void MbarrierExpectTx(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Returns once the barrier has completed a phase of this parity.
__device__ inline void MbarrierWait(unsigned barrier, unsigned parity) {
  asm volatile(
#if __CUDA_ARCH__ >= 900
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
#else
      "{.reg .pred done; again: mbarrier.test_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done nanosleep.u32 20;"
#endif
      "@!done bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_MBARRIER_CUH_
