#include "rewrites/fold_patches.h"

#include <limits>

#include "rewrites/repacked_plan.h"

namespace tvm_cudnn {
namespace {

bool WindowsTileLastAxis(const Problem& problem) {
  return problem.filter.back() == problem.stride.back() && problem.dilation.back() == 1 &&
         problem.pad_before.back() == 0 && problem.pad_after.back() == 0;
}

// x with a row for each line of pixels along the last axis.
Extent Lines(const Problem& problem) {
  return {problem.n * Product(problem.size) / problem.size.back(), problem.size.back() * problem.c};
}

}  // namespace

std::optional<Problem> FoldPatches::Apply(const Problem& problem) const {
  if (problem.pass != Pass::kForward || problem.layout != Layout::kChannelsLast) {
    return std::nullopt;
  }
  // Folding would interleave groups, and a flip does not reverse channels.
  if (problem.groups > 1 || problem.flip) return std::nullopt;
  const int64_t columns = problem.filter.back();
  if (columns == 1 || !WindowsTileLastAxis(problem)) return std::nullopt;
  if (problem.c * columns > std::numeric_limits<int32_t>::max()) return std::nullopt;
  Problem folded = WithoutStrides(problem);
  folded.c *= columns;
  folded.size.back() /= columns;
  folded.filter.back() = 1;
  folded.stride.back() = 1;
  return folded;
}

std::unique_ptr<Plan> FoldPatches::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                        Device& device) const {
  const Problem folded = Apply(problem).value();
  std::vector<Repack> repacks;
  // Columns past the last window are never read, but they shift the lines that follow.
  if (problem.size.back() % problem.filter.back() != 0) {
    repacks.push_back({Role::kX, Resizing{problem.dtype, Lines(problem), Lines(folded)}});
  }
  return NewRepackedPlan(folded, repacks, std::move(inner), device);
}

}  // namespace tvm_cudnn
