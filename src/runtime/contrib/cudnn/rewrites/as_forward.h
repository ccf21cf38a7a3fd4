#ifndef TVM_CUDNN_REWRITES_AS_FORWARD_H_
#define TVM_CUDNN_REWRITES_AS_FORWARD_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Runs a backward_data pass without strides as a forward pass over dy, with the filter flipped and
/// its channel axes swapped. That opens every forward engine to it.
class AsForward : public Rewrite {
 public:
  std::string name() const override { return "as_forward"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_AS_FORWARD_H_
