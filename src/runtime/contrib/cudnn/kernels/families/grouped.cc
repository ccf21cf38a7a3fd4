#include <algorithm>
#include <numeric>

#include "kernels/families/family.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostHeldTaps = 9;
constexpr int64_t kMostRowProducts = 3200;
constexpr int64_t kMostUnrolledProducts = 1600;  // More gains nothing, and is slow to compile.
constexpr int64_t kMostLiveValues = 208;         // Of a thread's 255 registers.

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
    {kNarrow, 4, 4, 4},     {kNarrow, 2, 4, 8},    {kNarrow, 2, 4, 4},      {kNarrow, 4, 2, 4},
    {kNarrow, 4, 2, 2},     {kNarrow, 8, 2, 2},    {kSpread, 2, 1, 1},
}};

Kind KindOf(const Problem& p) {
  if (p.layout == Layout::kChannelsFirst) return p.size[1] == 1 ? kLines : kPlanes;
  if (p.c > p.groups) return kGroups;
  if (p.size[1] == 1) return kSequences;
  return p.filter[2] > 5 ? kWide : kNarrow;
}

// The size of the fewest equal tiles that cover `outputs` and are at most `largest`.
int64_t EvenSplit(int64_t outputs, int64_t largest) {
  return CeilDiv(outputs, CeilDiv(outputs, largest));
}

// The distance between the positions of x that a tile reads.
int64_t StepOf(const Problem& p, size_t axis, int64_t outputs) {
  return outputs == 1 ? p.dilation[axis] : std::gcd(p.stride[axis], p.dilation[axis]);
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

std::optional<Variant> VariantOf(const Problem& p, const Tile& tile, Extents extents) {
  const Dims output = p.OutputSize();
  const bool channels_last = p.layout == Layout::kChannelsLast;
  // A thread's channels are whole groups, or lie within one.
  const int64_t outputs = p.k / p.groups;
  const int64_t widest = std::gcd(tile.vector, p.k);
  const int64_t vector = widest % outputs == 0 ? widest : std::gcd(widest, outputs);
  const bool fixed = extents == Extents::kFixed;
  const int64_t rows = fixed ? EvenSplit(output[1], tile.rows) : tile.rows;
  const int64_t columns = fixed ? EvenSplit(output[2], tile.columns) : tile.columns;
  const int64_t row_step = StepOf(p, 1, rows);
  const int64_t column_step = StepOf(p, 2, columns);
  const int64_t input_rows = (Reach(p, 1, rows) - 1) / row_step + 1;
  const int64_t input_columns = (Reach(p, 2, columns) - 1) / column_step + 1;
  const int64_t row_products = vector * rows * columns * p.filter[2] * (p.c / p.groups);
  if (vector * (rows * columns + input_columns) > kMostLiveValues ||
      row_products > kMostRowProducts || input_rows > rows * p.filter[1] * 4) {
    return std::nullopt;
  }

  const bool unrolled = row_products * p.filter[1] <= kMostUnrolledProducts;
  const bool held =
      p.c == p.groups && p.filter[0] == 1 && SumLength(p) <= kMostHeldTaps && unrolled;
  const bool transposed = channels_last && !held;
  const int64_t across = transposed ? ThreadsAcross(p, vector) : channels_last ? p.k / vector : 1;
  const int64_t span_tiles = transposed ? tile.threads / across / 4 * 4 : 1;
  const int64_t threads = transposed ? across * span_tiles : tile.threads;
  const int64_t tiles = p.n * output[0] * CeilDiv(output[1], rows) * CeilDiv(output[2], columns);
  const int64_t sheets = CeilDiv(tiles, span_tiles) * CeilDiv(p.k, across * vector);
  const Launch launch{"Grouped",
                      {{"kVector", vector},
                       {"kRows", rows},
                       {"kColumns", columns},
                       {"kRowStep", row_step},
                       {"kColumnStep", column_step},
                       {"kInputRows", input_rows},
                       {"kInputColumns", input_columns},
                       {"kUnrolled", unrolled},
                       {"kTransposed", transposed},
                       {"kThreadsAcross", across},
                       {"kSpanTiles", span_tiles}},
                      threads,
                      CeilDiv(sheets * across * span_tiles, threads),
                      transposed ? TransposedBytes(p, vector, across) : 0};
  return Variant{{{"vector", vector}, {"rows", rows}, {"columns", columns}, {"threads", threads}},
                 {launch}};
}

std::vector<Variant> Variants(const Problem& problem, const Gpu& /*gpu*/, Extents extents) {
  const int64_t group = problem.c / problem.groups;
  const int64_t widest = problem.layout == Layout::kChannelsLast ? 8 : 1;
  if ((problem.c != problem.k && !problem.IsDepthwise()) || widest % group != 0) return {};
  const auto variants_for = [&](Kind kind) {
    return VariantsFrom(kTiles, [&](Tile tile) -> std::optional<Variant> {
      if (tile.kind != kind) return std::nullopt;
      tile.vector = group > 1 ? group : std::min(tile.vector, widest);
      return VariantOf(problem, tile, extents);
    });
  };
  const std::vector<Variant> variants = variants_for(KindOf(problem));
  return variants.empty() ? variants_for(kSpread) : variants;
}

}  // namespace

Family GroupedFamily() { return {"grouped", Family::kFma, Variants, kTiles.size()}; }

}  // namespace tvm_cudnn
