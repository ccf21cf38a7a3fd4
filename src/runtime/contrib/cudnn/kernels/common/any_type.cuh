// Element types for the precompiled kernels, which learn theirs at run time.
#ifndef TVM_CUDNN_KERNELS_COMMON_ANY_TYPE_CUH_
#define TVM_CUDNN_KERNELS_COMMON_ANY_TYPE_CUH_

#include "kernels/common/pack.cuh"
#include "tvm_cudnn/problem.h"

namespace tvm_cudnn::kernel {

/// Without kQuantized it is neither an integer nor FP8, whose code would take registers.
template <bool kQuantized>
struct RunTimeType {
  /// Calls `body` with the type's tag.
  template <typename Body>
  __device__ __forceinline__ void Visit(const Body& body) const {
    if (dtype == DType::kFloat16) return body(Float16());
    if (dtype == DType::kBFloat16) return body(BFloat16());
    if (dtype == DType::kFloat32) return body(Float32());
    if constexpr (kQuantized) {
      if (dtype == DType::kInt8) return body(Int8());
      if (dtype == DType::kUInt8) return body(UInt8());
      if (dtype == DType::kInt32) return body(Int32());
      if (dtype == DType::kFloat8) return body(Float8());
    }
    body(Float64());
  }

  DType dtype;
};
using AnyType = RunTimeType<true>;
using AnyFloat = RunTimeType<false>;

/// Values that are rounded as they are stored.
template <typename Real, int kCount, typename Type = AnyType>
struct AnyPack {
  Type type;
  Real values[kCount];
};

template <bool kQuantized, typename Real, int kCount>
__device__ __forceinline__ void LoadValues(RunTimeType<kQuantized> type, const void* data,
                                           long long index, Real (&values)[kCount]) {
  type.Visit([&](auto tag) { LoadValues(tag, data, index, values); });
}

template <typename Real>
__device__ __forceinline__ Real LoadValue(AnyFloat type, const void* data, long long index) {
  Real one[1];
  LoadValues(type, data, index, one);
  return one[0];
}

template <bool kQuantized, typename Real, int kCount>
__device__ __forceinline__ auto Round(RunTimeType<kQuantized> type, const Real (&values)[kCount]) {
  AnyPack<Real, kCount, decltype(type)> pack{type};
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.values[i] = values[i];
  return pack;
}

template <typename Real, int kCount, typename Type>
__device__ __forceinline__ void StoreAt(void* data, long long index,
                                        const AnyPack<Real, kCount, Type>& pack) {
  pack.type.Visit([&](auto tag) { StoreAt(data, index, Round(tag, pack.values)); });
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_ANY_TYPE_CUH_
