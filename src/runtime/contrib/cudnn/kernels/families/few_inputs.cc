#include <algorithm>
#include <numeric>

#include "kernels/families/family.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostChannels = 32;
constexpr int64_t kLargestPool = 4;
constexpr int64_t kMostSteps = 24;
constexpr int64_t kMostHeld = 48;  // Elements of a patch in each thread's registers.

struct Shape {
  int64_t warps;
  int64_t bands;     // Of 16 pixels, for each warp.
  int64_t sets;      // Of 32 filters, at a time.
  int64_t resident;  // Blocks on a multiprocessor.
};

constexpr std::array<Shape, 4> kShapes = {{{4, 4, 2, 2}, {4, 4, 1, 3}, {4, 2, 2, 3}, {8, 1, 1, 4}}};

// Along one axis, those of a max pool's windows that lie whole in a tile. Without a pool, all.
int64_t Stored(const Problem& p, int64_t outputs) { return (outputs - p.pool) / p.pool_stride + 1; }

// The width at which tiles of this many pixels hang over the output least.
int64_t TileWidth(const Problem& p, const Dims& y, int64_t pixels) {
  const auto tiles = [&](int64_t width) {
    return CeilDiv(y[4], Stored(p, width)) * CeilDiv(y[3], Stored(p, pixels / width));
  };
  int64_t best = 16;
  for (int64_t width = 8; width * p.pool <= pixels; width *= 2) {
    if (tiles(width) < tiles(best)) best = width;
  }
  return best;
}

std::optional<Variant> VariantOf(const Problem& p, const Shape& shape) {
  const Dims y = Describe(p, Role::kY).dims;
  const int64_t threads = shape.warps * 32;
  const int64_t pixels = shape.warps * shape.bands * 16;
  const int64_t columns = TileWidth(p, y, pixels);
  const int64_t rows = pixels / columns;
  const int64_t sets = std::min(shape.sets, CeilDiv(p.k, 32));
  const int64_t per_word = 4 / SizeOf(p.dtype);
  const int64_t steps =
      CeilDiv(p.filter[0] * p.filter[1] * CeilDiv(p.filter[2] * p.c, 4 * per_word), 2);
  const int64_t patch_rows = Reach(p, 1, rows);
  const int64_t lines = p.filter[0] * patch_rows;
  const int64_t line = Reach(p, 2, columns) * p.c;
  const auto held = [&](int64_t span) {
    return CeilDiv(line, span) * CeilDiv(patch_rows, threads / span) * p.filter[0];
  };
  int64_t span = threads;
  for (int64_t narrower = threads / 2; narrower >= 8; narrower /= 2) {
    if (held(narrower) * 5 < held(span) * 4) span = narrower;
  }
  if (steps > kMostSteps || held(span) > kMostHeld) return std::nullopt;

  const int64_t pitch =
      (CeilDiv(line, per_word) + 4) * per_word;  // A run is read in fours of words.
  const int64_t copies = per_word / std::gcd(p.stride[2] * p.c, per_word);
  const int64_t patch_bytes = copies * lines * pitch * SizeOf(p.dtype);
  const int64_t pool_bytes = p.pool > 1 ? sets * (pixels + 1) * 32 * SizeOf(p.out_dtype) : 0;
  const int64_t weight_bytes = CeilDiv(p.k, 32 * sets) * sets * steps * 1024;
  const Launch launch{
      "FewInputs",
      {{"kBands", shape.bands},
       {"kSets", sets},
       {"kRows", rows},
       {"kColumns", columns},
       {"kPatchRows", patch_rows},
       {"kPitch", pitch},
       {"kCopies", copies},
       {"kSpan", span},
       {"kSteps", steps},
       {"kPool", p.pool},
       {"kPoolStride", p.pool_stride},
       {"kPoolPad", p.pool_pad_before},
       {"kStoredRows", y[3]},
       {"kStoredColumns", y[4]}},
      threads,
      p.n * y[2] * CeilDiv(y[3], Stored(p, rows)) * CeilDiv(y[4], Stored(p, columns)),
      weight_bytes + CeilDiv(patch_bytes, 16) * 16 + pool_bytes,
      shape.resident,
      /*persistent_multiple=*/1};
  return Variant{{{"warps", shape.warps},
                  {"bands", shape.bands},
                  {"sets", sets},
                  {"resident", shape.resident}},
                 {launch}};
}

std::vector<Variant> Variants(const Problem& problem, const Gpu& /*gpu*/, Extents extents) {
  if (extents == Extents::kRunTime) return {};
  const bool has_runs = problem.dilation[2] == 1 || problem.filter[2] == 1;
  if (problem.groups > 1 || problem.c > kMostChannels || problem.k % 8 != 0 || !has_runs) return {};
  const bool can_pool = problem.pool <= kLargestPool && SizeOf(problem.out_dtype) <= 2 &&
                        problem.out_dtype != DType::kFloat8;
  // HeldChannels has floats, which cannot hold every int32.
  if (problem.out_dtype == DType::kInt32 && !problem.epilogue.empty()) return {};
  if (ChangesInput(problem) || problem.statistics != Statistics::kNone ||
      !problem.shuffle.empty() || (problem.pool > 1 && !can_pool)) {
    return {};
  }
  return VariantsFrom(kShapes, [&](const Shape& shape) { return VariantOf(problem, shape); });
}

}  // namespace

Family FewInputsFamily() {
  Family family{"few_inputs", Family::kMmaSync, Variants, kShapes.size()};
  family.takes_slices = true;
  family.takes_bytes = Family::kIntegers;
  family.scope = Family::kOneMember;
  return family;
}

}  // namespace tvm_cudnn
