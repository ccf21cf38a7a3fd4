// Instructions for the 8-bit types. Each has a plain form for where it is missing.
#ifndef TVM_CUDNN_KERNELS_PTX_BYTES_CUH_
#define TVM_CUDNN_KERNELS_PTX_BYTES_CUH_

#include "kernels/ptx/convert.cuh"

namespace tvm_cudnn::kernel {

// A byte becomes the last digits of 2^23. The conversion instruction has a fraction of that rate.
__device__ inline float Widen(UInt8, const unsigned* words, int i) {
  return __uint_as_float(__byte_perm(words[i / 4], 0x4B000000, 0x7650 + i % 4)) - 0x1p23F;
}

__device__ inline float Widen(Int8, const unsigned* words, int i) {
  const unsigned raised = words[i / 4] ^ 0x80808080;
  return __uint_as_float(__byte_perm(raised, 0x4B000000, 0x7650 + i % 4)) - (0x1p23F + 128);
}

/// The first or the second pair of a word's elements, as two of float16.
__device__ inline unsigned AsFloat16(Float8, unsigned word, int pair) {
  const auto two = static_cast<unsigned short>(word >> 16 * pair);
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(two));
  return word;
#else
  const auto widen = [](unsigned bits) {
    const unsigned magnitude = (bits & 0x7F) == 0x7F ? 0x7FC00000 : (bits & 0x7F) << 20;
    return __uint_as_float((bits & 0x80) << 24 | magnitude) * 0x1p120F;
  };
  return Narrow(Float16(), widen(two), widen(two >> 8));
#endif
}

__device__ inline float Widen(Float8 type, const unsigned* words, int i) {
  const unsigned two = AsFloat16(type, words[i / 4], i / 2 % 2);
  return Widen(Float16(), &two, i % 2);
}

// Each makes a word of four values. It rounds to nearest, ties to even, and saturates.
template <bool kSigned, typename Real>
__device__ unsigned Narrow(Byte<kSigned>, const Real (&values)[4]) {
  unsigned word = 0;
#pragma unroll
  for (int i = 2; i >= 0; i -= 2) {
    const int low = Narrow(Int32(), values[i]), high = Narrow(Int32(), values[i + 1]);
#ifdef __CUDA_ARCH__
    if constexpr (kSigned) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    }
#else
    constexpr int kLeast = kSigned ? -128 : 0, kMost = kLeast + 255;
    const auto byte = [](int v) { return (v < kLeast ? kLeast : v > kMost ? kMost : v) & 0xFF; };
    word = word << 16 | byte(high) << 8 | byte(low);
#endif
  }
  return word;
}

template <typename Real>
__device__ unsigned Narrow(Float8, const Real (&values)[4]) {
  unsigned word = 0;
#pragma unroll
  for (int i = 2; i >= 0; i -= 2) {
    const float low = values[i], high = values[i + 1];
    unsigned short two;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(two) : "f"(high), "f"(low));
#else
    const auto byte = [](float value) -> unsigned {
      if (value != value) return 0x7F;
      const float size = fminf(fabsf(value), 448);
      const unsigned bits = __float_as_uint(size) - (120U << 23);
      return __float_as_uint(value) >> 31 << 7 |
             (size < 0x1p-6F ? Narrow(Int32(), size * 512)
                             : (bits + 0x7FFFF + (bits >> 20 & 1)) >> 20);
    };
    two = byte(high) << 8 | byte(low);
#endif
    word = word << 16 | two;
  }
  return word;
}

/// Adds the four products of a word of x and one of int8 weights.
template <bool kSigned>
__device__ void Dp4a([[maybe_unused]] Byte<kSigned> type, int& sum, unsigned x, unsigned w) {
#ifdef __CUDA_ARCH__
  if constexpr (kSigned) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(w));
  } else {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(w));
  }
#else
  for (int i = 0; i < 4; ++i) sum += static_cast<int>(Widen(type, &x, i) * Widen(Int8(), &w, i));
#endif
}

/// Of each byte of two words.
template <bool kSigned>
__device__ unsigned Larger([[maybe_unused]] Byte<kSigned> type, unsigned a, unsigned b) {
#ifdef __CUDA_ARCH__
  return kSigned ? __vmaxs4(a, b) : __vmaxu4(a, b);
#else
  float larger[4];
  for (int i = 0; i < 4; ++i) larger[i] = fmaxf(Widen(type, &a, i), Widen(type, &b, i));
  return Narrow(type, larger);
#endif
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_BYTES_CUH_
