#ifndef TVM_CUDNN_PROBLEM_EPILOGUE_H_
#define TVM_CUDNN_PROBLEM_EPILOGUE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/steps.h"
#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

inline constexpr size_t kLongestEpilogue = 16;

/// Reads "bias+leaky_relu(0.1)+residual", or "none".
std::vector<Step> ParseEpilogue(std::string_view text);
std::string EpilogueText(const std::vector<Step>& steps);
void ValidateEpilogue(const std::vector<Step>& steps);

bool HasStep(const Problem& problem, StepKind kind);

/// Its name is null if there is no such kind.
StepInfo InfoOf(StepKind kind);

/// The tensor that a step reads, if any.
std::optional<Role> OperandOf(const Step& step);

/// The same for a step of a prologue.
std::optional<Role> PrologueOperandOf(const Step& step);

/// `operand` is its number, or an element of the tensor that it reads.
double ApplyStep(StepKind kind, double value, double operand);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_EPILOGUE_H_
