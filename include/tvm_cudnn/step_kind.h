#ifndef TVM_CUDNN_STEP_KIND_H_
#define TVM_CUDNN_STEP_KIND_H_

// Kernels that compile at run time include this file, so it includes no other.
namespace tvm_cudnn {

enum class StepKind {
  kScale,
  kBias,
  kResidual,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kSilu,
  kGelu,
  kGeluTanh,
  kHardswish,
  kHardsigmoid,
  kElu,
  kMish,
  kPrelu,
  kShift,
  kQuantize,
  kRoundedSilu,
};
inline constexpr int kStepKindCount = static_cast<int>(StepKind::kRoundedSilu) + 1;

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_STEP_KIND_H_
