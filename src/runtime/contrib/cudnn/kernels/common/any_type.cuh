// Element types for the precompiled kernels, which learn theirs at run time.
#ifndef TVM_CUDNN_KERNELS_COMMON_ANY_TYPE_CUH_
#define TVM_CUDNN_KERNELS_COMMON_ANY_TYPE_CUH_

#include "kernels/common/pack.cuh"
#include "tvm_cudnn/problem.h"

namespace tvm_cudnn::kernel {

struct AnyType {
  /// Calls `body` with the type's tag.
  template <typename Body>
  __device__ __forceinline__ void Visit(const Body& body) const {
    switch (dtype) {
      case DType::kFloat32:
        return body(Float32());
      case DType::kFloat16:
        return body(Float16());
      case DType::kBFloat16:
        return body(BFloat16());
      case DType::kInt8:
        return body(Int8());
      case DType::kInt32:
        return body(Int32());
      case DType::kFloat64:
        return body(Float64());
      case DType::kUInt8:
        return body(UInt8());
      case DType::kFloat8:
        return body(Float8());
    }
  }

  DType dtype;
};

/// Values that are rounded as they are stored.
template <typename Real, int kCount>
struct AnyPack {
  AnyType type;
  Real values[kCount];
};

template <typename Real, int kCount>
__device__ __forceinline__ void LoadValues(AnyType type, const void* data, long long index,
                                           Real (&values)[kCount]) {
  type.Visit([&](auto tag) { LoadValues(tag, data, index, values); });
}

template <typename Real>
__device__ __forceinline__ Real LoadValue(AnyType type, const void* data, long long index) {
  Real one[1];
  LoadValues(type, data, index, one);
  return one[0];
}

template <typename Real, int kCount>
__device__ __forceinline__ AnyPack<Real, kCount> Round(AnyType type, const Real (&values)[kCount]) {
  AnyPack<Real, kCount> pack{type};
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack.values[i] = values[i];
  return pack;
}

template <typename Real, int kCount>
__device__ __forceinline__ void StoreAt(void* data, long long index,
                                        const AnyPack<Real, kCount>& pack) {
  pack.type.Visit([&](auto tag) { StoreAt(data, index, Round(tag, pack.values)); });
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_ANY_TYPE_CUH_
