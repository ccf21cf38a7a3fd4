// The epilogue of every kernel. Its steps and types come from a FixedEpilogue, whose choices fold
// away as the kernel compiles, or from an AnyEpilogue, which makes them at run time.
#ifndef TVM_CUDNN_KERNELS_EPILOGUE_EPILOGUE_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_EPILOGUE_CUH_

#include "kernels/common/pack.cuh"
#include "problem/steps.h"

namespace tvm_cudnn::kernel {

/// A place in an output, or a residual, that may be a slice of a wider channels-last tensor.
struct SliceOffset {
  long long dense;
  unsigned pixel;  // Counted over the whole batch.
};

template <typename Operands>
__device__ __forceinline__ long long OffsetIn(const Operands&, Role, long long offset) {
  return offset;
}

template <typename Operands>
__device__ __forceinline__ long long OffsetIn(const Operands& operands, Role role, SliceOffset at) {
  const unsigned gap = operands.gaps[static_cast<int>(role)];
  return at.dense + static_cast<long long>(at.pixel) * gap;
}

template <typename Step, typename Operands, typename Channel, typename Real, int kCount>
__device__ __forceinline__ void LoadChannels(const Step& step, const Operands& operands,
                                             Channel channel, Real (&values)[kCount]) {
  LoadValues(step.type, operands[step.role], channel, values);
}

template <typename Step, typename Operands, typename Offset, typename Channel, typename Real,
          int kCount>
__device__ __forceinline__ void Apply(const Step& step, const Operands& operands, Offset offset,
                                      Channel channel, bool one_channel, Real (&values)[kCount]) {
  Real others[kCount];
  if (step.role == Role::kResidual) {
    LoadValues(step.type, operands[step.role], OffsetIn(operands, Role::kResidual, offset), others);
  } else if (step.has_operand && !one_channel) {
    LoadChannels(step, operands, channel, others);
  } else {
    Real one[1] = {static_cast<Real>(step.number)};
    if (step.has_operand) LoadChannels(step, operands, channel, one);
#pragma unroll
    for (int i = 0; i < kCount; ++i) others[i] = one[0];
  }
  WithStep<Real>(step.kind, [&](const StepInfo&, auto formula) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = formula(values[i], others[i]);
  });
}

/// The type that the steps run in. float32 cannot hold every int32.
template <typename Sum, typename Output>
__device__ Sum StepType(Sum, Output);
template <typename Output>
__device__ float StepType(int, Output);
__device__ double StepType(int, Int32);

/// The rounded results of kCount neighbouring outputs, whose sums `sum(i)` gives.
template <int kCount, typename Epilogue, typename Operands, typename Offset, typename Channel,
          typename Sum>
__device__ __forceinline__ auto ResultsOf(const Epilogue& epilogue, const Operands& operands,
                                          Offset offset, Channel channel, const Sum& sum) {
  decltype(StepType(sum(0), epilogue.output_type())) values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = sum(i);
  epilogue.ForEachStep([&](const auto& step) {
    Apply(step, operands, offset, channel, epilogue.one_channel(), values);
  });
  return Round(epilogue.output_type(), values);
}

struct Unobserved {
  template <typename Results>
  __device__ void Add(const Results&) {}
};

/// Finishes and stores up to kVectors vectors, each of kCount neighbouring outputs.
/// `for_each(body)` calls `body(vector, offset in the output, channel)` for those that exist, and
/// `sum(vector, i)` gives their sums. No load may pass a store, so all the stores come last.
/// `observer.Add` gets each vector as it is stored.
template <int kVectors, int kCount, typename Epilogue, typename Operands, typename ForEach,
          typename Sum, typename Observer = Unobserved>
__device__ __forceinline__ void Finish(const Epilogue& epilogue, const Operands& operands,
                                       const ForEach& for_each, const Sum& sum,
                                       Observer&& observer = {}) {
  using Values = decltype(StepType(sum(0, 0), epilogue.output_type()))[kCount];
  decltype(Round(epilogue.output_type(), Values{})) results[kVectors];
  for_each([&](int vector, auto offset, auto channel) {
    results[vector] = ResultsOf<kCount>(epilogue, operands, offset, channel,
                                        [&](int i) { return sum(vector, i); });
  });
  for_each([&](int vector, auto offset, auto) {
    StoreAt(operands[epilogue.output()], OffsetIn(operands, epilogue.output(), offset),
            results[vector]);
    observer.Add(results[vector]);
  });
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_EPILOGUE_CUH_
