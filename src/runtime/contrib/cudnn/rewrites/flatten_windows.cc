#include "rewrites/flatten_windows.h"

#include "rewrites/repacked_plan.h"

namespace tvm_cudnn {
namespace {

// x by image, by window, and then by the filter's axes.
Restriding Windows(const Problem& problem) {
  const TensorDesc x = Describe(problem, Role::kX);
  const TensorDesc w = Describe(problem, Role::kW);
  const TensorDesc y = Describe(FlattenWindows().Apply(problem).value(), Role::kX);
  Restriding copy{{x.dtype, {problem.n, problem.c}, {x.strides[0], x.strides[1]}},
                  {x.dtype, {}, {y.strides[0], w.strides[1]}}};
  for (size_t axis = 2; axis < x.dims.size(); ++axis) {
    const int64_t step = x.strides[axis];
    copy.from.dims.insert(copy.from.dims.end(), {y.dims[axis], w.dims[axis]});
    copy.from.strides.insert(copy.from.strides.end(), {step * w.dims[axis], step});
    copy.to.strides.insert(copy.to.strides.end(), {y.strides[axis], w.strides[axis]});
  }
  copy.to.dims = copy.from.dims;
  return copy;
}

}  // namespace

std::optional<Problem> FlattenWindows::Apply(const Problem& problem) const {
  const int64_t taps = Product(problem.filter);
  if (problem.pass != Pass::kForward || problem.groups > 1 || problem.flip || taps == 1 ||
      problem.c * taps > INT32_MAX) {
    return std::nullopt;
  }
  const Dims windows = problem.OutputSize();
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (problem.pad_before[axis] + problem.pad_after[axis] > 0 ||
        FilterReach(problem, axis) != problem.filter[axis] ||
        (windows[axis] > 1 && problem.stride[axis] != problem.filter[axis])) {
      return std::nullopt;
    }
  }
  Problem flat = WithoutStrides(problem);
  flat.layout = Layout::kChannelsLast;
  flat.c *= taps;
  flat.size = windows;
  flat.filter = flat.stride = flat.dilation = Dims(problem.rank(), 1);
  return flat;
}

std::unique_ptr<Plan> FlattenWindows::Wrap(const Problem& problem,
                                           std::shared_ptr<const Plan> inner,
                                           Device& device) const {
  std::vector<Repack> repacks;
  if (problem.size != problem.filter) repacks.push_back({Role::kX, Windows(problem)});
  for (const Repack& repack : TranspositionsTo(Layout::kChannelsLast, problem)) {
    if (repack.role != Role::kX && repack.role != Role::kW) repacks.push_back(repack);
  }
  return NewRepackedPlan(Apply(problem).value(), repacks, std::move(inner), device);
}

}  // namespace tvm_cudnn
