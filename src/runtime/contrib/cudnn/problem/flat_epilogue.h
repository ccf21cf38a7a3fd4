#ifndef TVM_CUDNN_PROBLEM_FLAT_EPILOGUE_H_
#define TVM_CUDNN_PROBLEM_FLAT_EPILOGUE_H_

#include "problem/epilogue.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

/// All that applying an epilogue to plain operands needs, in a form that a kernel can take by
/// value.
struct FlatEpilogue {
  struct FlatStep {
    StepKind kind;
    double value;
    bool has_operand;
    Role role;
    DType dtype;
  };

  static FlatEpilogue Of(const Problem& problem);

  /// The steps of the prologue. Their output has the role of the first input.
  static FlatEpilogue PrologueOf(const Problem& problem);

  std::array<FlatStep, kLongestEpilogue> steps;
  int step_count;
  Role output;
  DType out_dtype;
  int64_t elements;
  int64_t channels;
  int64_t channel_stride;
  int64_t sample_elements;
  bool per_sample;          // Whether an operand for each channel has a row for each sample.
  Norm norm = Norm::kNone;  // Of a prologue.
  double epsilon = 0;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_FLAT_EPILOGUE_H_
