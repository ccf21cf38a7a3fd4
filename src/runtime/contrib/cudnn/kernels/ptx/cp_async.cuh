#ifndef TVM_CUDNN_KERNELS_PTX_CP_ASYNC_CUH_
#define TVM_CUDNN_KERNELS_PTX_CP_ASYNC_CUH_

namespace tvm_cudnn::kernel {

/// Starts to copy kBytes to shared memory. Those past `source_bytes` become zeros.
template <int kBytes>
__device__ void CpAsync(unsigned target, const void* source, int source_bytes) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
                 "r"(source_bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(target), "l"(source),
                 "r"(source_bytes), "n"(kBytes)
                 : "memory");
  }
}

/// Arrives at an mbarrier once this thread's copies so far have ended.
__device__ inline void CpAsyncArrive(unsigned barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

__device__ inline void CpAsyncWaitAll() { asm volatile("cp.async.wait_all;" ::: "memory"); }

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_CP_ASYNC_CUH_
