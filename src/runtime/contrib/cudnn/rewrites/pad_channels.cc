#include "rewrites/pad_channels.h"

#include <algorithm>
#include <limits>

#include "problem/dtype.h"
#include "rewrites/repacked_plan.h"
#include "support/ceil_div.h"

namespace tvm_cudnn {
namespace {

int64_t WholeVectors(int64_t channels, DType dtype) {
  const int64_t length = kFullAlignment / SizeOf(dtype);
  return CeilDiv(channels, length) * length;
}

// A row for each pixel, or each tap. More filters are then more rows at the end of w.
Extent ChannelRows(const TensorDesc& tensor) {
  return {tensor.elements() / tensor.dims[1], tensor.dims[1]};
}

}  // namespace

std::optional<Problem> PadChannels::Apply(const Problem& problem) const {
  if (problem.layout != Layout::kChannelsLast) return std::nullopt;
  if (problem.groups > 1 || problem.dtype == DType::kFloat64) return std::nullopt;
  Problem padded = WithoutStrides(problem);
  padded.c = WholeVectors(problem.c, problem.dtype);
  padded.k = WholeVectors(problem.k, problem.dtype);
  if (padded.c == problem.c && padded.k == problem.k) return std::nullopt;
  if (std::max(padded.c, padded.k) > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return padded;
}

std::unique_ptr<Plan> PadChannels::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                        Device& device) const {
  const Problem padded = Apply(problem).value();
  std::vector<Repack> repacks;
  for (const Role role : RolesOf(problem)) {
    const TensorDesc given = Describe(problem, role);
    const TensorDesc wide = Describe(padded, role);
    if (given.dims == wide.dims) continue;
    Resizing resizing{given.dtype, ChannelRows(given), ChannelRows(wide)};
    if (role == OutputOf(problem)) std::swap(resizing.from, resizing.to);
    repacks.push_back({role, resizing});
  }
  return NewRepackedPlan(padded, repacks, std::move(inner), device);
}

}  // namespace tvm_cudnn
