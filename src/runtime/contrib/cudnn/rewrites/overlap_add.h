#ifndef TVM_CUDNN_REWRITES_OVERLAP_ADD_H_
#define TVM_CUDNN_REWRITES_OVERLAP_ADD_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Runs backward data as one matrix product, which gives each pixel of dy a whole window of dx, and
/// then adds up the windows where they overlap.
class OverlapAdd : public Rewrite {
 public:
  std::string name() const override { return "overlap_add"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_OVERLAP_ADD_H_
