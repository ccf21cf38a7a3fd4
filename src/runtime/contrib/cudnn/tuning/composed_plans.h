#ifndef TVM_CUDNN_TUNING_COMPOSED_PLANS_H_
#define TVM_CUDNN_TUNING_COMPOSED_PLANS_H_

#include <memory>
#include <vector>

#include "plan/device.h"

namespace tvm_cudnn {

/// Without the first that it has of a prologue, a pad_mode, and what follows its epilogue.
Problem Peeled(Problem member);

/// A plan for the problem, from one for what Peeled makes of it and a pass for the rest.
std::unique_ptr<Plan> AroundPeeled(const Problem& member, std::shared_ptr<const Plan> inner,
                                   Device& device);

/// Neighbouring members of a chain, and a plan for what PartOf makes of them.
struct Part {
  size_t first, count;
  std::shared_ptr<const Plan> plan = nullptr;
};

/// Runs parts that cover the chain, in order. The results between them lie in its workspace.
std::unique_ptr<Plan> InSequence(const Problem& chain, std::vector<Part> parts);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_COMPOSED_PLANS_H_
