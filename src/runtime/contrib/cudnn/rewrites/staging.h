#ifndef TVM_CUDNN_REWRITES_STAGING_H_
#define TVM_CUDNN_REWRITES_STAGING_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Copies each strided or under-aligned operand through the workspace, except for a slice that the
/// plan takes. Declaring a low alignment to cuDNN is not enough: some of its kernels fault all the
/// same.
class Staging : public Rewrite {
 public:
  std::string name() const override { return "stage"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_STAGING_H_
