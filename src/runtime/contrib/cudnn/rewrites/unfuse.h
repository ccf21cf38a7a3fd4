#ifndef TVM_CUDNN_REWRITES_UNFUSE_H_
#define TVM_CUDNN_REWRITES_UNFUSE_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Runs the bare convolution, and then the epilogue and any change of type as one more kernel.
class Unfuse : public Rewrite {
 public:
  std::string name() const override { return "unfuse"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_UNFUSE_H_
