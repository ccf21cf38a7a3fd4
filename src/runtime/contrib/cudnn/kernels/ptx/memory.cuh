#ifndef TVM_CUDNN_KERNELS_PTX_MEMORY_CUH_
#define TVM_CUDNN_KERNELS_PTX_MEMORY_CUH_

namespace tvm_cudnn::kernel {

/// An ordinary load. One through the read-only cache would promise that the data never changes
/// while the kernel runs, but the kernel before may still be writing it until SyncGridDependency.
template <typename T>
__device__ T Read(const T* address) {
  __builtin_assume(__isGlobal(address));
  return *address;
}

/// To global memory. Left to itself, the compiler splits some such stores into four.
__device__ inline void Write(uint4* address, uint4 value) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
               "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
}

__device__ inline void PrefetchToL1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

__device__ inline void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Hides how an address or offset was computed. Constants added to it then become part of the load
/// or store, where the compiler would otherwise compute each address afresh.
template <typename T>
__device__ T Anchor(T value) {
  asm("" : "+l"(value));
  return value;
}

/// The block's dynamic shared memory.
template <typename T>
__device__ T* SharedMemory() {
  extern __shared__ uint4 shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
}

/// PTX names shared memory by a 32-bit address.
__device__ inline unsigned SharedAddress(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

template <typename T>
__device__ T* SharedPointer(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_MEMORY_CUH_
