#ifndef TVM_CUDNN_KERNELS_EPILOGUE_FIXED_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_FIXED_CUH_

#include "kernels/common/addresses.cuh"
#include "kernels/epilogue/epilogue.cuh"

namespace tvm_cudnn::kernel {

template <int kKind, int kRole, typename Type>
struct TensorStep {
  static constexpr bool has_operand = true;
  static constexpr Role role = static_cast<Role>(kRole);
  FixedKind<static_cast<StepKind>(kKind)> kind;
  Type type;
  float number = 0;
};

template <int kKind, unsigned kNumberBits>
struct NumberStep {
  static constexpr bool has_operand = false;
  static constexpr Role role = Role::kY;
  FixedKind<static_cast<StepKind>(kKind)> kind;
  Float32 type;
  float number = __uint_as_float(kNumberBits);
};

/// A vector of more than one output is of neighbouring channels.
template <int kOutputRole, typename Output, typename... Steps>
struct FixedEpilogue {
  __device__ static Output output_type() { return {}; }
  __device__ static constexpr Role output() { return static_cast<Role>(kOutputRole); }
  __device__ static constexpr bool one_channel() { return false; }

  template <typename Body>
  __device__ static void ForEachStep(const Body& body) {
    (body(Steps()), ...);
  }

  /// Starts the residual at `offset` on its way to the L2 cache.
  __device__ static void Prefetch(const Addresses& operands, SliceOffset offset) {
    ForEachStep([&](auto step) {
      if (step.role == Role::kResidual)
        PrefetchToL2(operands.Get<decltype(step.type)>(step.role) +
                     OffsetIn(operands, step.role, offset));
    });
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_FIXED_CUH_
