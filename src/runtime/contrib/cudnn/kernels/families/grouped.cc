#include "kernels/families/grouped.h"

#include <algorithm>
#include <numeric>

#include "kernels/families/cost.h"
#include "problem/chain.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostHeldTaps = 9;
constexpr int64_t kMostRowProducts = 3200;
constexpr int64_t kMostUnrolledProducts = 1600;  // More gains nothing, and is slow to compile.
constexpr int64_t kMostLiveValues = 208;         // Of a thread's 255 registers.
constexpr int64_t kLeastSpanBytes = 64;

// Channels first, 1-D or not. Channels last: groups of several channels, then depthwise in 1-D,
// with a wide filter, or with a narrow one. Last, where a dilation spreads a larger tile's inputs
// too far.
enum Kind { kLines, kPlanes, kGroups, kSequences, kWide, kNarrow, kSpread };

struct Tile {
  Kind kind;
  int64_t vector;  // A group of several channels is one vector, whatever this says.
  int64_t rows;
  int64_t columns;
  int64_t threads = 128;
};

constexpr std::array<Tile, 31> kTiles = {{
    {kLines, 1, 1, 4},      {kLines, 1, 1, 2},     {kLines, 1, 1, 1},       {kLines, 1, 1, 8},
    {kPlanes, 1, 4, 4},     {kPlanes, 1, 8, 1},    {kPlanes, 1, 16, 1},     {kPlanes, 1, 4, 2},
    {kPlanes, 1, 8, 2},     {kPlanes, 1, 2, 8},    {kGroups, 1, 2, 4, 256}, {kGroups, 1, 4, 4},
    {kGroups, 1, 2, 4},     {kGroups, 1, 1, 8},    {kSequences, 2, 1, 16},  {kSequences, 2, 1, 8},
    {kSequences, 2, 1, 32}, {kSequences, 4, 1, 8}, {kWide, 2, 2, 16},       {kWide, 2, 1, 32},
    {kWide, 2, 1, 16},      {kWide, 2, 2, 8},      {kWide, 2, 4, 4},        {kNarrow, 2, 8, 2},
    {kNarrow, 4, 2, 2},     {kNarrow, 2, 4, 8},    {kNarrow, 2, 4, 4},      {kNarrow, 4, 4, 4},
    {kNarrow, 4, 2, 4},     {kNarrow, 8, 2, 2},    {kSpread, 2, 1, 1},
}};

Kind KindOf(const Problem& p) {
  if (p.layout == Layout::kChannelsFirst) return p.size[1] == 1 ? kLines : kPlanes;
  if (p.c > p.groups) return kGroups;
  if (p.size[1] == 1) return kSequences;
  return p.filter[2] > 5 ? kWide : kNarrow;
}

// The distance between the positions of x that a tile reads.
int64_t StepOf(const Problem& p, size_t axis, int64_t outputs) {
  if (p.pass == Pass::kBackwardData) return 1;
  return outputs == 1 ? p.dilation[axis] : std::gcd(p.stride[axis], p.dilation[axis]);
}

// How many such positions there are. Backward, they are those of dy.
int64_t InputCount(const Problem& p, size_t axis, int64_t outputs, int64_t step) {
  if (p.pass != Pass::kBackwardData) return (Reach(p, axis, outputs) - 1) / step + 1;
  const int64_t stride = p.stride[axis];
  const int64_t overhang = FilterReach(p, axis) - 1 - p.pad_before[axis];
  const int64_t before = overhang >= 0 ? overhang / stride : -CeilDiv(-overhang, stride);
  return before + (outputs - 1 + p.pad_before[axis]) / stride + 1;
}

int64_t TransposedBytes(const Problem& p, int64_t vector, int64_t across) {
  return SumLength(p) * (across + 1) * vector * static_cast<int64_t>(sizeof(float));
}

// The widest span that leaves the fewest threads idle, and whose weights fit in shared memory.
int64_t ThreadsAcross(const Problem& p, int64_t vector) {
  const int64_t needed = p.k / vector;
  int64_t best = std::min<int64_t>(needed, 8);
  for (const int64_t across : {16, 24, 32}) {
    if (CeilDiv(needed, across) * across <= CeilDiv(needed, best) * best &&
        TransposedBytes(p, vector, across) <= kPortableSharedBytes / 3) {
      best = across;
    }
  }
  while (best > 1 && TransposedBytes(p, vector, best) > kPortableSharedBytes) best /= 2;
  return best;
}

// The variant with a block for each sheet of one sample. Where a sheet has all of a sample's
// `tiles`, nothing is left to merge.
Variant WithStatistics(const Problem& p, int64_t tiles, Variant variant) {
  Launch& launch = variant.launches[0];
  Constants& constants = launch.constants;
  const int64_t vector = constants.at("kVector");
  const bool is_small = vector * constants.at("kRows") * constants.at("kColumns") <= 32;
  const int64_t most_threads = is_small ? 512 : 256;
  const int64_t narrowest = CeilDiv(kLeastSpanBytes, vector * SizeOf(p.dtype));
  int64_t across = 32;
  while (across > narrowest && across * tiles > most_threads / 2) across /= 2;
  across = std::min(across, p.k / vector);
  const bool is_whole = across * tiles <= most_threads;
  const int64_t span_tiles = is_whole ? tiles : EvenSplit(tiles, most_threads / 2 / across);
  const int64_t parts = CeilDiv(tiles, span_tiles);
  constants["kThreadsAcross"] = across;
  constants["kSpanTiles"] = span_tiles;
  constants["kParts"] = parts;
  launch.threads = across * span_tiles;
  launch.blocks = p.n * parts * CeilDiv(p.k, across * vector);
  launch.shared_bytes = std::max(constants.at("kTransposed") * TransposedBytes(p, vector, across),
                                 launch.threads * vector * kMomentsBytes);
  Problem plain = p;
  plain.statistics = Statistics::kNone;
  variant.estimate_us = UnfusedUs(plain) + (is_whole ? 0 : 2);
  return is_whole ? variant : WithMergedMoments(p, parts, variant);
}

std::optional<Variant> VariantOf(const Problem& p, const Tile& tile, Extents extents) {
  const Dims output = p.pass == Pass::kForward ? p.OutputSize() : p.size;
  const bool channels_last = p.layout == Layout::kChannelsLast;
  const bool backward = p.pass == Pass::kBackwardData;
  const int64_t vector = VectorOf(p, tile.vector);
  // Backward, a tile has whole strides.
  const auto fitted = [&](size_t axis, int64_t most) {
    const int64_t unit = backward ? p.stride[axis] : 1;
    const int64_t units = CeilDiv(most, unit);
    return unit *
           (extents == Extents::kFixed ? EvenSplit(CeilDiv(output[axis], unit), units) : units);
  };
  const int64_t rows = fitted(1, tile.rows);
  const int64_t columns = fitted(2, tile.columns);
  const int64_t row_products = vector * rows * columns * p.filter[2] * (p.c / p.groups) /
                               (backward ? p.stride[1] * p.stride[2] : 1);
  std::optional<Constants> constants = WindowOf(p, vector, rows, columns);
  if (!constants || row_products > kMostRowProducts) return std::nullopt;

  const bool unrolled = row_products * p.filter[1] <= kMostUnrolledProducts;
  const bool held =
      p.c == p.groups && p.filter[0] == 1 && SumLength(p) <= kMostHeldTaps && unrolled;
  const bool transposed = channels_last && !held;
  const int64_t across = transposed ? ThreadsAcross(p, vector) : channels_last ? p.k / vector : 1;
  const int64_t span_tiles = transposed ? tile.threads / across / 4 * 4 : 1;
  const int64_t threads = transposed ? across * span_tiles : tile.threads;
  const int64_t tiles = p.n * output[0] * CeilDiv(output[1], rows) * CeilDiv(output[2], columns);
  const int64_t sheets = CeilDiv(tiles, span_tiles) * CeilDiv(p.k, across * vector);
  constants->insert({{"kUnrolled", unrolled},
                     {"kTransposed", transposed},
                     {"kThreadsAcross", across},
                     {"kSpanTiles", span_tiles}});
  const Launch launch{backward ? "GroupedTransposed" : "Grouped", *constants, threads,
                      CeilDiv(sheets * across * span_tiles, threads),
                      transposed ? TransposedBytes(p, vector, across) : 0};
  const Variant variant{
      {{"vector", vector}, {"rows", rows}, {"columns", columns}, {"threads", threads}}, {launch}};
  return p.statistics == Statistics::kNone ? variant : WithStatistics(p, tiles / p.n, variant);
}

std::vector<Variant> Variants(const Problem& problem, const Gpu& /*gpu*/, Extents extents) {
  // With no stride, the rewrite as_forward brings backward data here.
  const bool transposes =
      problem.c == problem.groups && problem.k == problem.groups && Product(problem.stride) > 1;
  if (!HasNarrowGroups(problem) || (problem.pass == Pass::kBackwardData && !transposes)) return {};
  if (ChangesInput(problem) || IsResampled(problem) ||
      (problem.statistics != Statistics::kNone && problem.layout != Layout::kChannelsLast)) {
    return {};
  }
  const auto variants_for = [&](Kind kind) {
    return VariantsFrom(kTiles, [&](const Tile& tile) -> std::optional<Variant> {
      if (tile.kind != kind) return std::nullopt;
      return VariantOf(problem, tile, extents);
    });
  };
  const std::vector<Variant> variants = variants_for(KindOf(problem));
  return variants.empty() ? variants_for(kSpread) : variants;
}

}  // namespace

bool HasNarrowGroups(const Problem& problem) {
  const int64_t widest = problem.layout == Layout::kChannelsLast ? 8 : 1;
  return (problem.c == problem.k || problem.IsDepthwise()) &&
         widest % (problem.c / problem.groups) == 0;
}

int64_t VectorOf(const Problem& problem, int64_t wanted) {
  if (problem.c > problem.groups) return problem.c / problem.groups;
  const int64_t outputs = problem.k / problem.groups;
  const int64_t widest = problem.layout == Layout::kChannelsLast ? std::gcd(wanted, problem.k) : 1;
  return widest % outputs == 0 ? widest : std::gcd(widest, outputs);
}

std::optional<Constants> WindowOf(const Problem& problem, int64_t vector, int64_t rows,
                                  int64_t columns, int64_t more_values) {
  const int64_t row_step = StepOf(problem, 1, rows);
  const int64_t column_step = StepOf(problem, 2, columns);
  const int64_t input_rows = InputCount(problem, 1, rows, row_step);
  const int64_t input_columns = InputCount(problem, 2, columns, column_step);
  if (vector * (rows * columns + input_columns) + more_values > kMostLiveValues ||
      input_rows > rows * problem.filter[1] * 4) {
    return std::nullopt;
  }
  return Constants{{"kVector", vector},
                   {"kRows", rows},
                   {"kColumns", columns},
                   {"kRowStep", row_step},
                   {"kColumnStep", column_step},
                   {"kInputRows", input_rows},
                   {"kInputColumns", input_columns}};
}

Family GroupedFamily() {
  Family family{"grouped", Family::kFma, Variants, kTiles.size()};
  family.passes.push_back(Pass::kBackwardData);
  family.takes_bytes = Family::kIntegersAndFloat8;
  family.scope = Family::kOneMember;
  return family;
}

}  // namespace tvm_cudnn
