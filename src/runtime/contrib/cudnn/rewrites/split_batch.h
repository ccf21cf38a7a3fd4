#ifndef TVM_CUDNN_REWRITES_SPLIT_BATCH_H_
#define TVM_CUDNN_REWRITES_SPLIT_BATCH_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Runs a very large batch in equal parts, which fit the fast engines' 32-bit indices and grids,
/// and whose copies fit the workspace.
class SplitBatch : public Rewrite {
 public:
  std::string name() const override { return "split_batch"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_SPLIT_BATCH_H_
