#include <algorithm>
#include <numeric>

#include "kernels/families/tiled_view.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostWeights = 64 * 64;  // For a tap of a group. The libraries are good beyond.
constexpr int64_t kMostWarps = 8;
constexpr int64_t kMostSums = 80;  // Of a thread's 128 registers.
constexpr int64_t kLoaders = 128;  // For each of x and dy.
constexpr int64_t kStages = 2;

struct Shape {
  int64_t bands, filters, planes;  // The last two at most.
};

constexpr std::array<Shape, 4> kShapes = {{{4, 32, 4}, {8, 32, 4}, {2, 80, 8}, {2, 16, 2}}};

std::optional<Variant> VariantOf(const TiledView& view, const Gpu& gpu, const Shape& shape) {
  const auto& [deep, down, across] = view.walks;
  const int64_t filters = 16 * CeilDiv(view.columns, 16 * CeilDiv(view.columns, shape.filters));
  const int64_t planes = view.ChunkPlanes(shape.planes);
  const int64_t pairs = down.taps * across.taps * planes / 2;
  const int64_t column_warps = CeilDiv(pairs, kMostSums / (filters / 2));
  if (column_warps > kMostWarps) return std::nullopt;
  int64_t pixel_warps = 1;
  while (2 * pixel_warps * column_warps <= kMostWarps) pixel_warps *= 2;

  const TiledView::Tile tile = view.TileOf(shape.bands, /*tma=*/false);
  const int64_t plane_slots = Skewed(tile.slots, planes);
  const int64_t gradient_slots = Skewed(shape.bands * 64, filters / 8);
  const int64_t chunks = CeilDiv(view.planes, planes);
  const int64_t blocks = view.sets * CeilDiv(view.columns, filters) * chunks * deep.taps;
  const int64_t parts =
      std::clamp<int64_t>(gpu.sm_count / blocks, 1, view.problem.n * deep.places * tile.count);
  Constants constants = view.ConstantsWith(tile);
  constants.insert(
      {{"kWarpgroups", 1},
       {"kBands", shape.bands},
       {"kTileFilters", filters},
       {"kChunks", chunks},
       {"kChunkPlanes", planes},
       {"kPlaneSlots", plane_slots},
       {"kGradientPlaneSlots", gradient_slots},
       {"kGradientPieceTerms",
        view.problem.layout == Layout::kChannelsLast ? std::gcd(view.set_outputs, 8) : 1},
       {"kStages", kStages},
       {"kLoaders", kLoaders},
       {"kLoaderRegisters", 88},
       {"kColumnWarps", column_warps},
       {"kPixelWarps", pixel_warps},
       {"kWarpPairs", CeilDiv(pairs, column_warps)},
       {"kBlockParts", parts}});
  Variant variant{
      {{"bands", shape.bands}, {"filters", filters}, {"planes", planes}},
      {{"TiledGradient", constants, 32 * column_warps * pixel_warps + 2 * kLoaders, blocks * parts,
        kStages * 16 * (planes * plane_slots + filters / 8 * gradient_slots + 1), 1}}};
  variant.reshaped = view.problem;
  return WithAddedParts(view.problem, parts * pixel_warps, variant);
}

std::vector<Variant> Variants(const Problem& p, const Gpu& gpu, Extents extents) {
  const std::optional<TiledView> view = TiledView::Of(p, extents);
  if (!view || extents == Extents::kRunTime || SizeOf(p.dtype) != 2 ||
      p.c / p.groups * (p.k / p.groups) > kMostWeights) {
    return {};
  }
  return VariantsFrom(kShapes, [&](const Shape& shape) { return VariantOf(*view, gpu, shape); });
}

}  // namespace

Family TiledGradientFamily() {
  Family family{"tiled_gradient", Family::kMmaSync, Variants, kShapes.size()};
  family.general = true;
  family.passes = {Pass::kBackwardFilter};
  return family;
}

}  // namespace tvm_cudnn
