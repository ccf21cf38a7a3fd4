#ifndef TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_

#include "kernels/common/any_type.cuh"
#include "kernels/epilogue/epilogue.cuh"
#include "problem/flat_epilogue.h"

namespace tvm_cudnn::kernel {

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

  /// For neighbouring sums, which must be all of one channel, or all of one pixel.
  template <typename Real, int kCount>
  __device__ __forceinline__ void FinishAt(const Operands& operands, int64_t offset,
                                           const Real (&sums)[kCount]) const {
    const auto channel_of = [&](auto index) -> int64_t {
      using Index = decltype(index);
      if (one_channel()) index /= static_cast<Index>(flat.channel_stride);
      return index % static_cast<Index>(flat.channels);
    };
    // A division in 64 bits takes so many registers that the kernel falls short of memory's speed.
    const int64_t channel = flat.elements <= UINT32_MAX ? channel_of(static_cast<uint32_t>(offset))
                                                        : channel_of(offset);
    Finish<1, kCount>(
        *this, operands, [&](const auto& body) { body(0, offset, channel); },
        [&](int, int i) { return sums[i]; });
  }

  const FlatEpilogue& flat;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_ANY_CUH_
