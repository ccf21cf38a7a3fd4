#ifndef TVM_CUDNN_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_
#define TVM_CUDNN_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_

#include <vector>

#include "plan/backend.h"
#include "problem/flat_epilogue.h"

namespace tvm_cudnn {

/// Plain C++ in float64, for CPU tensors.
class ReferenceBackend : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::optional<std::string> Refusal(const Problem& problem) const override;
  std::vector<Offer> List(const Problem& problem, const Query& query) const override;
  Traits Inspect(const Problem& problem, const PlanId& id) const override;
  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& compiled) const override;
};

/// Applies the epilogue to one sum, and stores the result at `offset` in the output.
void FinishOnHost(const FlatEpilogue& epilogue, const Operands& operands, double sum,
                  int64_t offset);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_
