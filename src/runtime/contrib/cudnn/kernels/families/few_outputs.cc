#include "kernels/families/family.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMostFilters = 8;
constexpr int64_t kMostPartialSums = 80;  // For each pixel.
constexpr std::array<int64_t, 2> kPatchPixels = {256, 512};

std::vector<Variant> Variants(const Problem& problem, const Gpu& /*gpu*/, Extents extents) {
  if (extents == Extents::kRunTime) return {};
  const Problem& p = problem;
  const Dims output = p.OutputSize();
  const int64_t partial_sums = p.k * Product(p.filter);
  if (!IsPlanar(p) || p.groups > 1 || p.k > kMostFilters || partial_sums > kMostPartialSums ||
      p.c * SizeOf(p.dtype) % 16 != 0) {
    return {};
  }

  return VariantsFrom(kPatchPixels, [&](int64_t pixels) -> std::optional<Variant> {
    const int64_t patch_columns = output[1] == 1 && p.filter[1] == 1 ? pixels
                                  : pixels > 256                     ? 32
                                                                     : 16;
    const int64_t patch_rows = pixels / patch_columns;
    if (patch_rows < Reach(p, 1, 1) || patch_columns < Reach(p, 2, 1)) return std::nullopt;
    const int64_t rows = (patch_rows - Reach(p, 1, 1)) / p.stride[1] + 1;
    const int64_t columns = (patch_columns - Reach(p, 2, 1)) / p.stride[2] + 1;
    const int64_t pitch = pixels + 4;  // A warp's writes then fall in 32 banks.
    const Launch launch{"FewOutputs",
                        {{"kPatchRows", patch_rows},
                         {"kPatchColumns", patch_columns},
                         {"kRows", rows},
                         {"kColumns", columns},
                         {"kPitch", pitch}},
                        kThreads,
                        p.n * CeilDiv(output[1], rows) * CeilDiv(output[2], columns),
                        partial_sums * pitch * static_cast<int64_t>(sizeof(float))};
    return Variant{{{"pixels", pixels}}, {launch}};
  });
}

}  // namespace

Family FewOutputsFamily() {
  Family family{"few_outputs", Family::kMmaSync, Variants, kPatchPixels.size()};
  family.takes_bytes = Family::kIntegers;
  return family;
}

}  // namespace tvm_cudnn
