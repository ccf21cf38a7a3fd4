#include "rewrites/as_forward.h"

#include "plan/wrapped_plan.h"
#include "problem/dtype.h"
#include "rewrites/repacked_plan.h"

namespace tvm_cudnn {
namespace {

class SwappedPlan : public WrappedPlan {
 public:
  explicit SwappedPlan(std::shared_ptr<const Plan> inner) : WrappedPlan(std::move(inner), 0) {}

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands swapped = operands;
    std::swap(swapped[Role::kX], swapped[Role::kY]);
    RunInner(swapped, workspace, stream);
  }
};

// Swapping two axes of size 1 moves nothing.
bool KeepsFilter(const Problem& problem) {
  return problem.c == problem.groups && problem.k == problem.groups;
}

}  // namespace

std::optional<Problem> AsForward::Apply(const Problem& problem) const {
  if (problem.pass != Pass::kBackwardData || Product(problem.stride) != 1) {
    return std::nullopt;
  }
  if (problem.layout != Layout::kChannelsLast && !KeepsFilter(problem)) return std::nullopt;
  Problem forward = WithoutStrides(problem);
  forward.pass = Pass::kForward;
  std::swap(forward.c, forward.k);
  forward.size = problem.OutputSize();
  forward.flip = !problem.flip && Product(problem.filter) > 1;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    const int64_t overhang = FilterReach(problem, axis) - 1;
    forward.pad_before[axis] = overhang - problem.pad_before[axis];
    forward.pad_after[axis] = overhang - problem.pad_after[axis];
    if (std::min(forward.pad_before[axis], forward.pad_after[axis]) < 0 ||
        problem.size[axis] + overhang > INT32_MAX) {
      return std::nullopt;
    }
  }
  return forward;
}

std::unique_ptr<Plan> AsForward::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                      Device& device) const {
  auto swapped = std::make_unique<SwappedPlan>(std::move(inner));
  if (KeepsFilter(problem)) return swapped;
  const DType dtype = FilterType(problem.dtype);
  const int64_t k = problem.k / problem.groups;
  const int64_t c = problem.c / problem.groups;
  const int64_t taps = Product(problem.filter);
  const Dims dims = {problem.groups, k, taps, c};
  const Restriding filter{{dtype, dims, {k * taps * c, taps * c, c, 1}},
                          {dtype, dims, {k * taps * c, 1, k, taps * k}}};
  return NewRepackedPlan(Apply(problem).value(), {{Role::kW, filter}}, std::move(swapped), device);
}

}  // namespace tvm_cudnn
