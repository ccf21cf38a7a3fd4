#ifndef TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_

#include "kernels/common/any_type.cuh"
#include "kernels/epilogue/epilogue.cuh"
#include "problem/flat_epilogue.h"

namespace tvm_cudnn::kernel {

/// The places of several vectors of kCount elements.
template <int kCount, int kVectors>
struct Places {
  long long offsets[kVectors];
};

template <typename Operands, int kCount, int kVectors>
__device__ __forceinline__ auto OffsetIn(const Operands&, Role,
                                         const Places<kCount, kVectors>& at) {
  return at;
}

/// If there are more values than that, they repeat.
template <int kCount, int kVectors, typename Real, int kAll>
__device__ __forceinline__ void LoadValues(AnyType type, const void* data,
                                           const Places<kCount, kVectors>& at,
                                           Real (&values)[kAll]) {
  constexpr int kLength = kAll < kCount ? kAll : kCount;
  type.Visit([&](auto tag) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      LoadValues(tag, data, at.offsets[i], reinterpret_cast<Real(*)[kLength]>(values)[i]);
    }
  });
#pragma unroll
  for (int i = kVectors * kLength; i < kAll; ++i) values[i] = values[i - kVectors * kLength];
}

template <int kCount, int kVectors, typename Real>
__device__ __forceinline__ void StoreAt(void* data, const Places<kCount, kVectors>& at,
                                        const AnyPack<Real, kCount * kVectors>& pack) {
  pack.type.Visit([&](auto tag) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      StoreAt(data, at.offsets[i],
              Round(tag, reinterpret_cast<const Real(*)[kCount]>(pack.values)[i]));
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
