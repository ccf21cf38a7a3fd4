#ifndef TVM_CUDNN_KERNELS_COMMON_PACK_CUH_
#define TVM_CUDNN_KERNELS_COMMON_PACK_CUH_

#include "kernels/ptx/bytes.cuh"
#include "kernels/ptx/memory.cuh"

namespace tvm_cudnn::kernel {

/// Neighbouring elements, moved with the widest accesses. Their address is a multiple of their
/// size.
template <typename Type, int kCount>
struct Pack {
  using Bits = typename Type::Bits;
  static constexpr int kBytes = kCount * sizeof(Bits);
  static constexpr int kWords = (kBytes + 3) / 4;
  static_assert(kBytes <= 2 || kBytes == 4 || kBytes == 8 || kBytes % 16 == 0,
                "a vector has 1, 2, 4 or 8 bytes, or a multiple of 16");

  __device__ void Load(const Bits* from) {
    if constexpr (kBytes == 1) {
      words[0] = Read(from);
    } else if constexpr (kBytes == 2) {
      words[0] = Read(reinterpret_cast<const unsigned short*>(from));
    } else if constexpr (kBytes == 4) {
      words[0] = Read(reinterpret_cast<const unsigned*>(from));
    } else if constexpr (kBytes == 8) {
      *reinterpret_cast<uint2*>(words) = Read(reinterpret_cast<const uint2*>(from));
    } else {
#pragma unroll
      for (int i = 0; i < kBytes / 16; ++i) {
        reinterpret_cast<uint4*>(words)[i] = Read(reinterpret_cast<const uint4*>(from) + i);
      }
    }
  }

  template <typename Real>
  __device__ static Pack Of(const Real (&values)[kCount]) {
    constexpr int kPerWord = kCount / kWords;
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const Real* first = values + i * kPerWord;
      if constexpr (sizeof(Bits) == 1) {
        const Real four[4] = {first[0], first[1 % kCount], first[2 % kCount], first[3 % kCount]};
        pack.words[i] = Narrow(Type(), four);
      } else {
        pack.words[i] = Narrow(Type(), first[0], first[kPerWord - 1]);
      }
    }
    return pack;
  }

  /// For an 8-bit type, or a byte of 0.
  __device__ void Fill(unsigned char byte) {
#pragma unroll
    for (unsigned& word : words) word = byte * 0x01010101U;
  }

  __device__ void Store(Bits* to) const {
    if constexpr (kBytes == 1) {
      *to = words[0];
    } else if constexpr (kBytes == 2) {
      *reinterpret_cast<unsigned short*>(to) = words[0];
    } else if constexpr (kBytes == 4) {
      *reinterpret_cast<unsigned*>(to) = words[0];
    } else if constexpr (kBytes == 8) {
      *reinterpret_cast<uint2*>(to) = {words[0], words[1]};
    } else {
#pragma unroll
      for (int i = 0; i < kWords; i += 4) {
        Write(reinterpret_cast<uint4*>(to) + i / 4,
              {words[i], words[i + 1], words[i + 2], words[i + 3]});
      }
    }
  }

  /// These two move up to 16 bytes.
  __device__ void StoreShared(unsigned address) const {
    if constexpr (kBytes == 16) {
      *SharedPointer<uint4>(address) = {words[0], words[1], words[2], words[3]};
    } else {
      Store(SharedPointer<Bits>(address));
    }
  }
  __device__ static Pack InShared(unsigned address) { return *SharedPointer<Pack>(address); }

  __device__ float operator[](int i) const { return Widen(Type(), words, i); }

  alignas(kWords < 4 ? 4 * kWords : 16) unsigned words[kWords] = {};
};

template <typename T, int kCount>
struct Pack<Native<T>, kCount> {
  __device__ void Load(const T* from) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) items[i] = Read(from + i);
  }

  template <typename Real>
  __device__ static Pack Of(const Real (&values)[kCount]) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.items[i] = Narrow(Native<T>(), values[i]);
    return pack;
  }

  __device__ void Store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  __device__ T operator[](int i) const { return items[i]; }

  alignas(kCount * sizeof(T) < 16 ? kCount * sizeof(T) : 16) T items[kCount];
};

// any_type.cuh has these three for a type that is known only at run time.

template <typename Type, typename Real, int kCount>
__device__ __forceinline__ void LoadValues(Type, const void* data, long long index,
                                           Real (&values)[kCount]) {
  Pack<Type, kCount> pack;
  pack.Load(static_cast<const typename Type::Bits*>(data) + index);
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = pack[i];
}

template <typename Type, typename Real, int kCount>
__device__ __forceinline__ Pack<Type, kCount> Round(Type, const Real (&values)[kCount]) {
  return Pack<Type, kCount>::Of(values);
}

template <typename Type, int kCount>
__device__ __forceinline__ void StoreAt(void* data, long long index,
                                        const Pack<Type, kCount>& pack) {
  pack.Store(static_cast<typename Type::Bits*>(data) + index);
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_PACK_CUH_
