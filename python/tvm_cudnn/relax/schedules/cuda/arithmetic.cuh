// Element types, vectors of them, and the operations that C++ lacks.

namespace tvm_cudnn {

struct Half {
  unsigned short bits;
  Half() = default;
  __device__ explicit Half(float value) : bits(to_float16(value)) {}
  __device__ explicit operator float() const { return from_float16(bits); }
};

struct BFloat16 {
  unsigned short bits;
  BFloat16() = default;
  __device__ explicit BFloat16(float value) : bits(to_bfloat16(value)) {}
  __device__ explicit operator float() const { return __uint_as_float(unsigned{bits} << 16); }
};

// e4m3. It rounds to nearest, ties to even, and saturates.
struct Float8 {
  unsigned char bits;
  Float8() = default;
  __device__ explicit Float8(float value) {
#if __CUDA_ARCH__ >= 890
    bits = to_float8_pair(value, value);
#else
    // Adding 2^23 of its steps leaves the size as a count of them.
    const float size = fminf(fabsf(value), 448);
    const unsigned exponent = __float_as_uint(fmaxf(size, 0x1p-6F)) >> 23;
    const unsigned steps = __float_as_uint(size + __uint_as_float((exponent + 20) << 23)) & 31;
    bits =
        value != value ? 0x7F : __float_as_uint(value) >> 31 << 7 | ((exponent - 121) * 8 + steps);
#endif
  }
  __device__ explicit operator float() const {
    return (bits & 0x7F) == 0x7F ? __uint_as_float(0x7FC00000)
                                 : from_float16((bits & 0x80) << 8 | (bits & 0x7F) << 7) * 256;
  }
};

template <class T, int kCount>
struct Array {
  T items[kCount];
  __device__ T& operator[](int i) { return items[i]; }
  __device__ const T& operator[](int i) const { return items[i]; }
};

template <int kCount, class T>
__device__ __forceinline__ Array<T, kCount> repeated(T value) {
  Array<T, kCount> result;
#pragma unroll
  for (int i = 0; i < kCount; ++i) result[i] = value;
  return result;
}

// What one instruction moves.
template <int kBytes>
struct alignas(kBytes) Words {
  unsigned items[kBytes / 4];
};
template <>
struct Words<2> {
  unsigned short item;
};
template <>
struct Words<1> {
  unsigned char item;
};

template <class To, class From>
__device__ __forceinline__ To bit_cast(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <int kCount, class T>
__device__ __forceinline__ Array<T, kCount> load(const T* address, bool is_needed, T otherwise) {
  using Moved = Words<sizeof(T) * kCount>;
  Moved words = bit_cast<Moved>(repeated<kCount>(otherwise));
  if (is_needed) words = *in_global_memory<Moved>(address);
  return bit_cast<Array<T, kCount>>(words);
}

template <int kCount, class T>
__device__ __forceinline__ void store(T* address, bool is_needed, Array<T, kCount> values) {
  using Moved = Words<sizeof values>;
  if (is_needed) *in_global_memory<Moved>(address) = bit_cast<Moved>(values);
}

// The same for numbers that are yet to be rounded to T.
template <int kCount, class T>
__device__ __forceinline__ void store_rounded(T* address, bool is_needed,
                                              Array<float, kCount> values) {
#if __CUDA_ARCH__ >= 890
  if constexpr (sizeof(T) == 1 && kCount > 1) {
    Array<unsigned short, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2) pairs[i / 2] = to_float8_pair(values[i], values[i + 1]);
    store(reinterpret_cast<unsigned short*>(address), is_needed, pairs);
    return;
  }
#endif
  Array<T, kCount> items;
#pragma unroll
  for (int i = 0; i < kCount; ++i) items[i] = T(values[i]);
  store(address, is_needed, items);
}

// Both give NaN if either operand is.
template <class T>
__device__ __forceinline__ T larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T divide(T a, T b) {
  return a / b;
}

// rint(x / divisor), for a constant divisor and a quotient below 2^22. The first estimate is one of
// the quotient's two neighbours, so by Markstein's theorem the second is the nearer one.
__device__ __forceinline__ int nearest_quotient(float x, float divisor) {
  const double inverse = 1.0 / divisor;
  const float high = inverse, low = inverse - high;
  const float first = fmaf(x, high, x * low);
  const float second = fmaf(fmaf(-first, divisor, x), high, first);
  // Floats of this size are integers, so the sum rounds. A conversion has an eighth of its speed.
  return __float_as_uint(second + 0x1.8p23F) - __float_as_uint(0x1.8p23F);
}

template <class T>
__device__ __forceinline__ T floor_remainder(T a, T b) {
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
__device__ __forceinline__ T floor_divide(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

}  // namespace tvm_cudnn
