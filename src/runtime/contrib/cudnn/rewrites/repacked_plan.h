#ifndef TVM_CUDNN_REWRITES_REPACKED_PLAN_H_
#define TVM_CUDNN_REWRITES_REPACKED_PLAN_H_

#include <memory>
#include <variant>
#include <vector>

#include "plan/device.h"

namespace tvm_cudnn {

/// One shape and type, with other strides.
struct Restriding {
  TensorDesc from;
  TensorDesc to;
};

/// How an input gets into the workspace, or the output out of it.
struct Repack {
  Role role;
  std::variant<Resizing, Restriding> copy;
  size_t member = 0;
};

/// For the operands that differ between the problem's layout and this one.
std::vector<Repack> TranspositionsTo(Layout layout, const Problem& problem);

/// Runs `inner`, a plan for `repacked`, on copies of some operands. The copies are made on every
/// call, except for a prepared filter's. In place, `repacks` must hold both the residual and the
/// output, or neither. `gaps` are those of the slices that `inner` takes as they are.
std::unique_ptr<Plan> NewRepackedPlan(const Problem& repacked, const std::vector<Repack>& repacks,
                                      std::shared_ptr<const Plan> inner, Device& device,
                                      const PerRole<int>& gaps = {});

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_REPACKED_PLAN_H_
