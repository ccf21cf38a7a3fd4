#ifndef TVM_CUDNN_KERNELS_SUCCESSOR_H_
#define TVM_CUDNN_KERNELS_SUCCESSOR_H_

#include <optional>
#include <vector>

#include "settings/plan_id.h"

namespace tvm_cudnn {

/// Of the same family, by their knobs.
std::optional<PlanId> NearestAmong(const std::vector<PlanId>& offered, const PlanId& id);

/// For a released id that is not among those offered, the nearest variant of its family, or the
/// first offer if the family is gone. Any other id stands for itself. Rewrites are ignored.
PlanId SuccessorAmong(const std::vector<PlanId>& offered, const PlanId& id, bool family_exists);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_SUCCESSOR_H_
