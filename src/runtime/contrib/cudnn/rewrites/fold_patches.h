#ifndef TVM_CUDNN_REWRITES_FOLD_PATCHES_H_
#define TVM_CUDNN_REWRITES_FOLD_PATCHES_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Where the filter's windows tile the last axis, reads the columns of a window as more channels.
/// With channels last, that is the same memory.
class FoldPatches : public Rewrite {
 public:
  std::string name() const override { return "fold_patches"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_FOLD_PATCHES_H_
