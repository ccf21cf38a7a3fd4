#include "problem/flat_epilogue.h"

namespace tvm_cudnn {
namespace {

FlatEpilogue Flatten(const Problem& problem, const std::vector<Step>& steps,
                     std::optional<Role> (*operand_of)(const Step&), Role output, bool per_sample) {
  const TensorDesc y = Describe(WithoutStrides(problem), output);
  FlatEpilogue flat{{},           0,         output, y.dtype, y.elements(), y.dims[1], y.strides[1],
                    y.strides[0], per_sample};
  for (const Step& step : steps) {
    const std::optional<Role> role = operand_of(step);
    flat.steps.at(flat.step_count++) = {step.kind, step.value.value_or(0), role.has_value(),
                                        role.value_or(output),
                                        Describe(problem, role.value_or(output)).dtype};
  }
  return flat;
}

}  // namespace

FlatEpilogue FlatEpilogue::Of(const Problem& problem) {
  return Flatten(problem, problem.epilogue, OperandOf, OutputOf(problem), false);
}

FlatEpilogue FlatEpilogue::PrologueOf(const Problem& problem) {
  FlatEpilogue flat = Flatten(problem, problem.prologue, PrologueOperandOf,
                              InputsOf(problem.pass)[0], problem.per_sample);
  flat.norm = problem.norm;
  flat.epsilon = problem.epsilon;
  return flat;
}

}  // namespace tvm_cudnn
