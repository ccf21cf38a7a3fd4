#include <algorithm>

#include "kernels/families/grouped.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMostSums = 100;       // Of a thread's registers.
constexpr int64_t kMostProducts = 2400;  // In a tile, which is unrolled.
constexpr int64_t kFewestTiles = 4;      // For each thread, to be worth the reduction after them.

struct Tile {
  bool channels_last;
  int64_t vector, rows, columns;
  int64_t waves;  // Blocks for each multiprocessor.
};

constexpr std::array<Tile, 9> kTiles = {{{true, 2, 2, 8, 4},
                                         {true, 4, 4, 2, 4},
                                         {true, 4, 2, 2, 5},
                                         {true, 2, 1, 16, 6},
                                         {false, 1, 1, 8, 16},
                                         {false, 1, 4, 4, 16},
                                         {false, 1, 8, 1, 16},
                                         {false, 1, 8, 2, 16},
                                         {false, 1, 1, 1, 16}}};

// The widest span that leaves few threads idle.
int64_t ThreadsAcross(int64_t needed) { return CeilDiv(needed, CeilDiv(needed, 32)); }

std::optional<Variant> VariantOf(const Problem& p, const Gpu& gpu, const Tile& tile) {
  if (tile.channels_last != (p.layout == Layout::kChannelsLast)) return std::nullopt;
  const Dims output = p.OutputSize();
  const int64_t vector = VectorOf(p, tile.vector);
  const int64_t rows = EvenSplit(output[1], tile.rows);
  const int64_t columns = EvenSplit(output[2], tile.columns);
  const int64_t row_sums = p.filter[2] * (p.c / p.groups) * vector;
  int64_t tap_rows =
      std::min({p.filter[1], kMostSums / row_sums, kMostProducts / (row_sums * rows * columns)});
  if (tap_rows == 0) return std::nullopt;
  while (p.filter[1] % tap_rows != 0) --tap_rows;
  Problem share = p;
  share.filter[1] = tap_rows;
  std::optional<Constants> constants = WindowOf(share, vector, rows, columns, tap_rows * row_sums);
  if (!constants) return std::nullopt;

  const int64_t across = tile.channels_last ? ThreadsAcross(p.k / vector) : 1;
  const int64_t span_tiles = kThreads / across;
  const int64_t tiles = p.n * output[0] * CeilDiv(output[1], rows) * CeilDiv(output[2], columns);
  const int64_t blocks = CeilDiv(p.k, across * vector) * p.filter[0] * p.filter[1] / tap_rows;
  // With many sums, so few blocks fit that a last, partial wave would cost much.
  const int64_t resident = tap_rows * row_sums > 48 ? 3 : 0;
  const int64_t wanted = gpu.sm_count * (resident > 0 ? resident : tile.waves) / blocks;
  const int64_t parts = std::max<int64_t>(std::min(wanted, tiles / (span_tiles * kFewestTiles)), 1);
  if (tiles > INT32_MAX / 2) return std::nullopt;
  constants->insert({{"kTapRows", tap_rows},
                     {"kThreadsAcross", across},
                     {"kSpanTiles", span_tiles},
                     {"kParts", parts}});
  const int64_t writers = across == 1 ? span_tiles / 32 : across * span_tiles;
  return WithAddedParts(p, parts,
                        {{{"vector", vector}, {"rows", rows}, {"columns", columns}},
                         {{"GroupedGradient", *constants, across * span_tiles, blocks * parts,
                           row_sums * writers * 4, resident}}});
}

std::vector<Variant> Variants(const Problem& problem, const Gpu& gpu, Extents extents) {
  if (extents == Extents::kRunTime || !HasNarrowGroups(problem)) return {};
  return VariantsFrom(kTiles, [&](const Tile& tile) { return VariantOf(problem, gpu, tile); });
}

}  // namespace

Family GroupedGradientFamily() {
  Family family{"grouped_gradient", Family::kFma, Variants, kTiles.size()};
  family.passes = {Pass::kBackwardFilter};
  return family;
}

}  // namespace tvm_cudnn
