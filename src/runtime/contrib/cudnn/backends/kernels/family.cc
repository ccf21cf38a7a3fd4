#include "backends/kernels/family.h"

#include <algorithm>

#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

// The kernels index within one image by int, and the edges of their tiles hang over it.
bool FitsIntIndices(const Problem& p) {
  constexpr double kLimit = 0x1p30;
  constexpr int64_t kOverhang = 64;
  auto elements = static_cast<double>(std::max(p.c, p.k));
  for (size_t axis = 0; axis < p.rank(); ++axis) {
    const int64_t padded = p.size[axis] + p.pad_before[axis] + p.pad_after[axis];
    elements *=
        static_cast<double>(padded + (axis > 0 && padded > 1 ? kOverhang * p.stride[axis] : 0));
  }
  return elements < kLimit && Describe(p, Role::kW).elements() < static_cast<int64_t>(kLimit);
}

}  // namespace

const std::vector<Family>& Families() {
  static const auto* const families = new std::vector<Family>{GroupedFamily(), FewInputsFamily(),
                                                              FewOutputsFamily(), DenseFamily()};
  return *families;
}

std::vector<Variant> VariantsOf(const Family& family, const Problem& problem) {
  const Problem p = WithRankAtLeast(problem, 3);
  if (p.pass != Pass::kForward || IsInteger(p.dtype) || p.dtype == DType::kFloat64 ||
      !FitsIntIndices(p)) {
    return {};
  }
  if (family.tensor_ops && (SizeOf(p.dtype) != 2 || p.layout != Layout::kChannelsLast)) return {};
  std::vector<Variant> variants;
  for (const Variant& variant : family.variants(p)) {
    const auto same = [&](const Variant& other) { return other.knobs == variant.knobs; };
    if ((family.hopper_only || variant.shared_bytes <= kMostSharedBytes) &&
        variant.blocks * variant.threads <= INT32_MAX &&
        std::none_of(variants.begin(), variants.end(), same)) {
      variants.push_back(variant);
    }
  }
  return variants;
}

}  // namespace tvm_cudnn
