#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <type_traits>

#include "device/launch.cuh"
#include "kernels/direct.h"
#include "kernels/epilogue/any.cuh"
#include "problem/flat_convolution.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kLongSum = 4096;

template <typename T, typename Sum, Pass kPass, int kShares>
__global__ void Direct(int64_t threads, const __grid_constant__ FlatConvolution convolution,
                       const __grid_constant__ FlatEpilogue epilogue,
                       const __grid_constant__ MemberOperands operands, int pad_value) {
  using Second = std::conditional_t<std::is_integral_v<T>, int8_t, T>;
  using Product = std::conditional_t<std::is_integral_v<T>, int, Sum>;
  using Real = std::conditional_t<std::is_integral_v<T>, double, Sum>;
  const T* const first = static_cast<const T*>(operands[convolution.inputs[0]]);
  const auto* const second = static_cast<const Second*>(operands[convolution.inputs[1]]);
  ForEachIndex(threads, [&](int64_t thread) {
    const int64_t offset = thread / kShares;
    const auto share = static_cast<int>(thread % kShares);
    Sum sum = 0;
    const auto add = [&](int64_t i, int64_t j) {
      sum += (static_cast<Product>(first[i]) - pad_value) * static_cast<Product>(second[j]);
    };
    if constexpr (std::is_integral_v<T> && kPass == Pass::kForward) {
      if (pad_value != 0)
        convolution.ForEachWeight(offset, [&](int64_t j) { sum += pad_value * second[j]; });
    }
    convolution.ForEachProduct<kPass>(offset, add, share, kShares);
    sum = Reduce<kShares>(sum, [](Sum a, Sum b) { return a + b; });
    if (share == 0)
      kernel::AnyEpilogue{epilogue}.FinishAt(operands, offset, static_cast<Real>(sum));
  });
}

struct Kernel {
  void (*function)(int64_t, FlatConvolution, FlatEpilogue, MemberOperands, int);
  int shares;
};

template <typename T, typename Sum>
Kernel KernelFor(const Problem& problem) {
  if (problem.pass == Pass::kForward) return {Direct<T, Sum, Pass::kForward, 1>, 1};
  if (problem.pass == Pass::kBackwardData) return {Direct<T, Sum, Pass::kBackwardData, 1>, 1};
  if (SumLength(problem) < kLongSum) return {Direct<T, Sum, Pass::kBackwardFilter, 32>, 32};
  return {Direct<T, Sum, Pass::kBackwardFilter, kBlockThreads>, kBlockThreads};
}

Kernel ChooseKernel(const Problem& problem) {
  if (problem.dtype == DType::kFloat64) return KernelFor<double, double>(problem);
  if (problem.dtype == DType::kFloat16) return KernelFor<__half, float>(problem);
  if (problem.dtype == DType::kBFloat16) return KernelFor<__nv_bfloat16, float>(problem);
  if (problem.dtype == DType::kFloat8) return KernelFor<__nv_fp8_e4m3, float>(problem);
  // A sum beyond int32 must saturate, not wrap.
  if (problem.dtype == DType::kInt8) return KernelFor<int8_t, int64_t>(problem);
  if (problem.dtype == DType::kUInt8) return KernelFor<uint8_t, int64_t>(problem);
  return KernelFor<float, float>(problem);
}

class DirectPlan : public Plan {
 public:
  explicit DirectPlan(const Problem& problem)
      : kernel_(ChooseKernel(problem)),
        convolution_(problem),
        epilogue_(FlatEpilogue::Of(problem)),
        pad_value_(static_cast<int>(problem.pad_value)) {}

  int64_t workspace_bytes() const override { return 0; }

  void Run(const Operands& operands, void* /*workspace*/, Stream stream) const override {
    LaunchOver(epilogue_.elements * kernel_.shares, static_cast<cudaStream_t>(stream),
               kernel_.function, convolution_, epilogue_, operands, pad_value_);
  }

 private:
  Kernel kernel_;
  FlatConvolution convolution_;
  FlatEpilogue epilogue_;
  int pad_value_;
};

}  // namespace

std::unique_ptr<Plan> BuildDirect(const Problem& problem) {
  return std::make_unique<DirectPlan>(problem);
}

}  // namespace tvm_cudnn
