#ifndef TVM_CUDNN_TUNING_DECISION_H_
#define TVM_CUDNN_TUNING_DECISION_H_

#include <functional>
#include <memory>
#include <optional>

#include "plan/platform.h"
#include "tuning/known_sizes.h"
#include "tuning/policy.h"

namespace tvm_cudnn {

struct Request {
  Problem problem;
  const Policy* policy;
  std::optional<int> algo = std::nullopt;  // The classic algorithm that the caller asked for.
  bool may_time = true;                    // False while the caller's stream is being captured.
  const Report* too_large = nullptr;       // A decision whose workspace could not be had.
  bool resume = false;      // Go on with an unfinished search, even if the budget is no larger.
  bool may_borrow = false;  // Take the plan of the layer's nearest size, where it has enough.
};

struct Decision {
  std::shared_ptr<const Plan> plan;
  Traits traits;
  Report report;
};

/// Decides a part of a composite problem, under the same request.
using PartDecider = std::function<Decision(const Problem&)>;

/// Finds a plan for a problem with plain operands: the forced one, the caller's algorithm, the
/// stored one, a borrowed one, or the result of a search. Throws RuntimeError, with the report, if
/// there is none. In place of one that is too large, it finds one that needs at most half, without
/// timing.
Decision Decide(const Platform& platform, const Request& request, KnownSizes* sizes = nullptr,
                const PartDecider& decide_part = nullptr);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_DECISION_H_
