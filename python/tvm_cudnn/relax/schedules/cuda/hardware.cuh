// What only a GPU has. Generated kernels include no header, since compiling is the user's time.

extern "C" {
__device__ float __nv_fdiv_rn(float, float);
__device__ float __nv_fsqrt_rn(float);
}

namespace tvm_cudnn {

__device__ __forceinline__ float from_float16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ unsigned short to_float16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ unsigned short to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

#if __CUDA_ARCH__ >= 890
__device__ __forceinline__ unsigned short to_float8_pair(float low, float high) {
  unsigned short bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  return bits;
}
#endif

#if __CUDA_ARCH__ >= 800
// One instruction each, for what arithmetic.cuh spells out.
__device__ __forceinline__ float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float smaller(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// TVM compiles with fast math, under which `/` and `sqrtf` are approximate.
__device__ __forceinline__ float divide(float a, float b) { return __nv_fdiv_rn(a, b); }
__device__ __forceinline__ float square_root(float x) { return __nv_fsqrt_rn(x); }
__device__ __forceinline__ float sigmoid(float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); }

// Programmatic dependent launch: this kernel may have started before the one in front has ended.
__device__ __forceinline__ void wait_for_the_kernel_before() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// A load through a kernel's own parameter counts as read-only, and may then move above the wait.
__device__ __forceinline__ void* opaque(void* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

template <class Words>
__device__ __forceinline__ Words* in_global_memory(const void* address) {
  return static_cast<Words*>(const_cast<void*>(address));
}

}  // namespace tvm_cudnn
