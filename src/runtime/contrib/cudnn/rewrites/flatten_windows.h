#ifndef TVM_CUDNN_REWRITES_FLATTEN_WINDOWS_H_
#define TVM_CUDNN_REWRITES_FLATTEN_WINDOWS_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Where the filter's windows tile the image, makes each a row of a matrix, in the filter's own
/// order. What is left is a 1x1 layer, channels last.
class FlattenWindows : public Rewrite {
 public:
  std::string name() const override { return "flatten_windows"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_FLATTEN_WINDOWS_H_
