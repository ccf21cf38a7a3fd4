#ifndef TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_

#include "kernels/common/any_type.cuh"
#include "kernels/epilogue/epilogue.cuh"
#include "problem/flat_epilogue.h"

namespace tvm_cudnn::kernel {

/// The places of several vectors of kCount elements. Those past the `last` repeat it.
template <int kCount>
struct Strided {
  __device__ long long operator[](int vector) const { return first + min(vector, last) * step; }

  long long first, step;
  int last;
};

template <typename Operands, int kCount>
__device__ __forceinline__ Strided<kCount> OffsetIn(const Operands&, Role, Strided<kCount> at) {
  return at;
}

template <int kCount, typename Real, int kAll>
__device__ __forceinline__ void LoadValues(AnyType type, const void* data, Strided<kCount> at,
                                           Real (&values)[kAll]) {
  constexpr int kLength = kAll < kCount ? kAll : kCount;
  type.Visit([&](auto tag) {
#pragma unroll
    for (int i = 0; i < kAll / kLength; ++i) {
      LoadValues(tag, data, at[i], reinterpret_cast<Real(*)[kLength]>(values)[i]);
    }
  });
}

template <int kCount, typename Real, int kAll>
__device__ __forceinline__ void StoreAt(void* data, Strided<kCount> at,
                                        const AnyPack<Real, kAll>& pack) {
  pack.type.Visit([&](auto tag) {
#pragma unroll
    for (int i = 0; i < kAll / kCount; ++i) {
      StoreAt(data, at[i], Round(tag, reinterpret_cast<const Real(*)[kCount]>(pack.values)[i]));
    }
  });
}

struct AnyEpilogue {
  struct Step {
    bool has_operand;
    Role role;
    StepKind kind;
    AnyType type;
    double number;
  };

  __device__ AnyType output_type() const { return {flat.out_dtype}; }
  __device__ Role output() const { return flat.output; }
  __device__ bool one_channel() const { return flat.channel_stride != 1; }

  template <typename Body>
  __device__ __forceinline__ void ForEachStep(const Body& body) const {
#pragma unroll 1
    for (int i = 0; i < flat.step_count; ++i) {
      const FlatEpilogue::FlatStep& step = flat.steps[i];
      body(Step{step.has_operand, step.role, step.kind, {step.dtype}, step.value});
    }
  }

  template <typename Real>
  __device__ __forceinline__ void FinishAt(const MemberOperands& operands, int64_t offset,
                                           Real sum) const {
    const int64_t channel = offset / flat.channel_stride % flat.channels;
    Finish<1, 1>(
        *this, operands, [&](const auto& body) { body(0, offset, channel); },
        [&](int, int) { return sum; });
  }

  const FlatEpilogue& flat;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_
