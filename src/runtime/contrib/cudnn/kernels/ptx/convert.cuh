#ifndef TVM_CUDNN_KERNELS_PTX_CONVERT_CUH_
#define TVM_CUDNN_KERNELS_PTX_CONVERT_CUH_

#include "kernels/ptx/types.cuh"

namespace tvm_cudnn::kernel {

__device__ inline float Widen(Float32, const unsigned* words, int i) {
  return __uint_as_float(words[i]);
}

__device__ inline float Widen(BFloat16, const unsigned* words, int i) {
  return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
}

__device__ inline float Widen(Float16, const unsigned* words, int i) {
  float low, high;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(low), "=f"(high)
      : "r"(words[i / 2]));
  return i % 2 ? high : low;
}

// Each rounds to nearest, ties to even. A word holds `first`, and `second` too if there is room.
__device__ inline unsigned Narrow(Float32, float first, float) { return __float_as_uint(first); }

__device__ inline unsigned Narrow(Float16, float first, float second) {
  unsigned word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
#else
  asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(word)
      : "f"(first), "f"(second));
#endif
  return word;
}

__device__ inline unsigned Narrow(BFloat16, float first, float second) {
#if __CUDA_ARCH__ >= 800
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
  return word;
#else
  const auto round = [](float value) -> unsigned {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return round(first) | round(second) << 16;
#endif
}

template <typename Type, int kMost>
__device__ unsigned Narrow(Clamped<Type, kMost>, float first, float second) {
  unsigned word;
  const unsigned most = Narrow(Type(), kMost, kMost);
  if constexpr (kSame<Type, Float16>) {
    asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    if (kMost > 0) asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(word) : "r"(most));
  } else {
    asm("cvt.rn.relu.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    if (kMost > 0) asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(most));
  }
  return word;
}

/// Of each half of two words. A NaN wins.
__device__ inline unsigned Larger(Float16, unsigned a, unsigned b) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
__device__ inline unsigned Larger(BFloat16, unsigned a, unsigned b) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

/// The tensor cores would cut the bits off, which biases every product towards zero.
__device__ inline unsigned RoundToTf32(unsigned word) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
  return word;
}

// Integers saturate.
__device__ inline int Narrow(Int32, float value) { return __float2int_rn(value); }
__device__ inline int Narrow(Int32, double value) { return __double2int_rn(value); }

__device__ inline double Narrow(Float64, double value) { return value; }

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_CONVERT_CUH_
