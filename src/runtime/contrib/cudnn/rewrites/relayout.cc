#include "rewrites/relayout.h"

#include "rewrites/repacked_plan.h"

namespace tvm_cudnn {

std::optional<Problem> Relayout::Apply(const Problem& problem) const {
  if (problem.layout == to_ || problem.dtype == DType::kFloat64) return std::nullopt;
  // Most depthwise layers are bound by memory, and the transposes would triple their traffic.
  constexpr int64_t kManyTaps = 121;
  const bool pays = to_ == Layout::kChannelsLast
                        ? !problem.IsDepthwise()
                        : problem.IsDepthwise() && problem.pass == Pass::kForward &&
                              problem.rank() == 2 && Product(problem.filter) >= kManyTaps;
  if (!pays) return std::nullopt;
  Problem other = WithoutStrides(problem);
  other.layout = to_;
  return other;
}

std::unique_ptr<Plan> Relayout::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                     Device& device) const {
  return NewRepackedPlan(Apply(problem).value(), TranspositionsTo(to_, problem), std::move(inner),
                         device);
}

}  // namespace tvm_cudnn
