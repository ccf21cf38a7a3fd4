#include "kernels/families/family.h"

#include <algorithm>

#include "problem/chain.h"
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

bool TakesTypes(const Family& family, const Problem& p) {
  const Family::Bytes needed = p.dtype == DType::kFloat8 ? Family::kIntegersAndFloat8
                               : SizeOf(p.dtype) == 1    ? Family::kIntegers
                                                         : Family::kNoBytes;
  if (p.dtype == DType::kFloat64 || family.takes_bytes < needed) return false;
  if (IsInteger(p.dtype) && SumLength(p) > INT32_MAX / LargestProduct(p.dtype)) return false;
  return family.instruction == Family::kFma || family.general ||
         (SizeOf(p.dtype) <= 2 && p.layout == Layout::kChannelsLast);
}

}  // namespace

TensorMapSpec TensorMapSpec::WithGap(int64_t gap) const {
  TensorMapSpec wider = *this;
  for (int64_t& stride : wider.byte_strides) stride += stride / dims[0] * gap;
  return wider;
}

const std::vector<Family>& Families() {
  static const auto* const families =
      new std::vector<Family>{GroupedFamily(),    GroupedGradientFamily(), FewInputsFamily(),
                              FewOutputsFamily(), DenseFamily(),           TiledFamily(),
                              TiledMmaFamily(),   TiledGradientFamily(),   SeparableFamily(),
                              PairFamily()};
  return *families;
}

Gpu Gpu::Of(const Environment& environment) {
  const Version& capability = environment.compute_capability;
  int64_t kib = capability[0] >= 9 && capability[0] <= 11 ? 228 : 100;
  if (capability == Version{8, 0, 0} || capability == Version{8, 7, 0}) kib = 164;
  return {capability, environment.sm_count, kib * 1024};
}

bool IsStraight(const Problem& chain, int64_t filters) {
  for (size_t i = 0; i < MemberCount(chain); ++i) {
    const Problem& p = MemberOf(chain, i);
    if (p.x_from != 1 || (p.residual_from != 0 && static_cast<size_t>(p.residual_from) <= i) ||
        p.pad_mode != PadMode::kZeros || IsResampled(p) || (i > 0 && HasPrologue(p)) ||
        p.k % filters != 0 || SizeOf(p.dtype) != SizeOf(chain.dtype) ||
        p.n * Product(p.size) > INT32_MAX / 2 ||
        (&p != &chain && p.statistics != Statistics::kNone)) {
      return false;
    }
  }
  return MemberOf(chain, 0).pad_value == 0;
}

Variant WithAddedParts(const Problem& problem, int64_t parts, Variant variant) {
  const int64_t weights = Describe(problem, Role::kW).elements();
  const int64_t threads = 32 * std::clamp<int64_t>(CeilDiv(parts, 8), 1, 32);
  variant.launches.push_back(
      {"AddParts", {{"kParts", parts}}, threads, CeilDiv(weights, 32), threads * 4});
  variant.workspace_bytes = parts * weights * 4;
  return variant;
}

Variant WithMergedMoments(const Problem& problem, int64_t parts, Variant variant) {
  constexpr int64_t kBlockChannels = 8;
  const int64_t channels = Describe(problem, OutputOf(problem)).dims[1];
  int64_t threads = 32;
  while (threads < 1024 && threads / kBlockChannels * 4 < parts) threads *= 2;
  variant.launches.push_back({"MergeMoments",
                              {{"kParts", parts}},
                              threads,
                              problem.n * CeilDiv(channels, kBlockChannels),
                              threads * kMomentsBytes});
  variant.workspace_bytes = problem.n * parts * channels * kMomentsBytes;
  return variant;
}

std::vector<Variant> VariantsOf(const Family& family, const Problem& problem, const Gpu& gpu,
                                Extents extents) {
  const Problem p = WithRankAtLeast(problem, 3);
  const bool takes_pass = std::count(family.passes.begin(), family.passes.end(), p.pass) != 0;
  const Family::Scope scope = !IsComposite(p)     ? Family::kPlain
                              : p.earlier.empty() ? Family::kOneMember
                                                  : Family::kChains;
  if (!family.RunsOn(gpu.compute_capability) || !takes_pass || scope > family.scope ||
      (scope != Family::kPlain && extents == Extents::kRunTime)) {
    return {};
  }
  for (size_t i = 0; i < MemberCount(p); ++i) {
    if (!TakesTypes(family, MemberOf(p, i)) || !FitsIntIndices(MemberOf(p, i))) return {};
  }
  const int64_t room =
      family.instruction == Family::kWgmma || family.general || family.scope == Family::kChains
          ? gpu.shared_bytes_per_sm - kReservedSharedBytes
          : kPortableSharedBytes;
  const auto fits = [&](const Launch& launch) {
    return launch.shared_bytes <= room && launch.blocks * launch.threads <= INT32_MAX;
  };
  std::vector<Variant> variants;
  for (Variant& variant : family.variants(p, gpu, extents)) {
    if (extents == Extents::kRunTime) variant.knobs[kAnySize] = 1;
    const auto same = [&](const Variant& other) { return other.knobs == variant.knobs; };
    if (std::all_of(variant.launches.begin(), variant.launches.end(), fits) &&
        variant.workspace_bytes + variant.packed_bytes <= INT32_MAX &&
        std::none_of(variants.begin(), variants.end(), same)) {
      variants.push_back(variant);
    }
  }
  std::stable_sort(variants.begin(), variants.end(), [](const Variant& a, const Variant& b) {
    return a.estimate_us < b.estimate_us;
  });
  return variants;
}

}  // namespace tvm_cudnn
