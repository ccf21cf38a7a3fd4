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

/// Stands for `quantize(kZero)` and the steps after it, if they read no tensor and give one of the
/// 256 integers from kLowest. kWords have a byte for each level.
template <int kZero, int kLowest, unsigned... kWords>
struct TableStep : NumberStep<0, 0> {};

template <int kZero, int kLowest, unsigned... kWords, typename Offset, typename Channel, int kCount>
__device__ __forceinline__ void Apply(const TableStep<kZero, kLowest, kWords...>&, const Addresses&,
                                      Offset, Channel, bool, float (&values)[kCount]) {
  alignas(256) static const unsigned table[] = {kWords...};
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    // The sum rounds to even, and leaves the level in its last byte.
    const float level = fminf(fmaxf(values[i], -kZero), 255 - kZero) + 0x1.8p23F;
    const unsigned byte = reinterpret_cast<const unsigned char*>(
        table)[__float_as_uint(level) - (0x4B400000 - kZero)];
    values[i] = static_cast<int>(byte) + kLowest;
  }
}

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

  /// Calls `body(address)` for a line of each operand that has a value for each channel.
  template <typename Body>
  __device__ static void ForEachLine(const Addresses& operands, int channel, const Body& body) {
    ForEachStep([&](auto step) {
      if (step.has_operand && step.role != Role::kResidual)
        body(operands.Get<decltype(step.type)>(step.role) + channel);
    });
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

/// The operands of eight channels in registers. `Finish` takes its address in place of a channel.
struct HeldChannels {
  template <class Epilogue>
  __device__ void Load(Epilogue, const Addresses& operands, int channel) {
    Epilogue::ForEachStep([&](auto step) {
      if (step.has_operand && step.role != Role::kResidual)
        LoadChannels(step, operands, channel, values[static_cast<int>(step.role)]);
    });
  }

  float values[kRoleCount][8];
};

template <typename Step, int kCount>
__device__ __forceinline__ void LoadChannels(const Step& step, const Addresses&,
                                             const HeldChannels* held, float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = held->values[static_cast<int>(step.role)][i];
}

/// Brings the filter and the epilogue's vectors to the L2 cache, a share in each block. That cache
/// is coherent, so it may come before SyncGridDependency, while the kernel before still runs.
template <class Config, int kThreads>
__device__ __forceinline__ void PrefetchWeights(const Addresses& operands, const void* filter,
                                                int bytes) {
  constexpr int kMostBytes = 8 << 20;
  const int thread = blockIdx.x * kThreads + threadIdx.x;
  if (bytes <= kMostBytes) {
#pragma unroll 1
    for (int line = threadIdx.x * gridDim.x + blockIdx.x; line < bytes / 128;
         line += kThreads * gridDim.x) {
      PrefetchToL2(static_cast<const char*>(filter) + line * 128);
    }
  }
  if (thread <
      ((Config::Epilogue::output() == Role::kY ? Config::kFilters : Config::kChannels) + 31) / 32) {
    Config::Epilogue::ForEachLine(operands, thread * 32,
                                  [](const void* line) { PrefetchToL2(line); });
  }
}

template <class Config, int kThreads = Config::kThreads>
__device__ __forceinline__ void PrefetchWeights(const Addresses& operands) {
  constexpr long long kBytes = sizeof(typename Config::Input::Bits) * Config::kFilters *
                               Config::kGroupChannels * Config::kTaps;
  PrefetchWeights<Config, kThreads>(operands, operands[Role::kW], kBytes < 1 << 30 ? kBytes : 0);
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_FIXED_CUH_
