#include <algorithm>
#include <numeric>

#include "kernels/families/tiled_view.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kSlotBytes = 16;
constexpr int64_t kOverheadBytes = 512;  // Alignment and barriers.
constexpr int64_t kMostStages = 8;
constexpr int64_t kMostStageSlots = 1536;  // Of the filter.
constexpr int64_t kMostUnrolledProducts = 72;
constexpr int64_t kMostGatheredSlots = 1024;  // Of the filter. More are worth a launch to pack.
constexpr int64_t kPackThreads = 128;

struct Shape {
  int64_t warpgroups;
  int64_t bands;    // For each warpgroup.
  int64_t filters;  // At most.
  int64_t resident;
};

constexpr std::array<Shape, 12> kShapes = {{{2, 2, 128, 1},
                                            {2, 4, 64, 1},
                                            {2, 2, 64, 1},
                                            {2, 1, 128, 1},
                                            {2, 1, 64, 1},
                                            {1, 2, 96, 2},
                                            {1, 4, 48, 2},
                                            {1, 1, 128, 2},
                                            {2, 2, 32, 2},
                                            {2, 1, 64, 2},
                                            {1, 2, 40, 3},
                                            {1, 1, 80, 3}}};

// The places of a tile, and the patch of the input under them.
struct Tile {
  int64_t band_columns, bands_across;
  int64_t patch_rows, patch_columns;
  int64_t slots;  // Of the patch, in one plane.
  int64_t count;  // In one slice.
};

// The arrangement of bands that costs least, in products and in loads.
Tile TileOf(const TiledView& view, int64_t bands) {
  const TiledView::Walk& down = view.walks[1];
  const TiledView::Walk& across = view.walks[2];
  // Channels first, the ends of each short line waste part of a sector.
  const int64_t line_cost = view.problem.layout == Layout::kChannelsFirst ? 16 : 1;
  const auto cost = [&](const Tile& tile) {
    return tile.count * (bands * 128 + tile.slots + tile.patch_rows * line_cost);
  };
  std::vector<Tile> tiles;
  for (const int64_t band_columns : {8, 64}) {
    for (int64_t side_by_side = bands; side_by_side > 0; side_by_side /= 2) {
      const int64_t rows = bands / side_by_side * 64 / band_columns;
      const int64_t columns = side_by_side * band_columns;
      int64_t span = across.Span(columns) + (view.lead ? 1 : 0);
      if (view.paired) span += span % 2;
      const int64_t stride = across.stride / across.step;
      tiles.push_back({band_columns, side_by_side, down.Span(rows), span,
                       down.Span(rows) * CeilDiv(span, stride) * stride,
                       CeilDiv(down.places, rows) * CeilDiv(across.places, columns)});
    }
  }
  return *std::min_element(tiles.begin(), tiles.end(),
                           [&](const Tile& a, const Tile& b) { return cost(a) < cost(b); });
}

// How a block spends its shared memory.
struct Stages {
  int64_t chunks, planes, plane_slots;  // A stage has a chunk of the planes.
  int64_t patches;
  bool weights_stay;
  int64_t weights, taps;  // A stage of weights that do not stay has this many taps.
  int64_t slots;          // In all.
};

std::optional<Stages> StagesWith(const TiledView& view, const Shape& shape, const Tile& tile,
                                 int64_t room, bool stay, int64_t most_planes, int64_t fewest) {
  Stages s{view.folded ? 1 : CeilDiv(view.planes, most_planes)};
  s.planes = 2 * CeilDiv(view.planes, 2 * s.chunks);
  // Eight threads that write a pixel's planes side by side then reach all the banks.
  const int64_t skew = s.planes == 2 || s.planes == 4 ? 8 / s.planes : 1;
  s.plane_slots = (CeilDiv(tile.slots, skew) | 1) * skew;
  const int64_t patch = s.planes * s.plane_slots;
  const int64_t tap = s.planes * shape.filters;
  const int64_t taps = view.walks[1].taps * view.walks[2].taps;
  const int64_t most_slots = stay ? room : std::min(kMostStageSlots, (room - fewest * patch) / 3);
  s.taps = std::min({taps, most_slots / tap, kMostUnrolledProducts / (s.planes / 2 * shape.bands)});
  if (s.taps < 1) return std::nullopt;
  while (taps % s.taps != 0) --s.taps;
  s.weights_stay = stay;
  const int64_t stage = stay ? view.walks[0].taps * s.chunks * taps * tap : s.taps * tap;
  s.patches = std::min(kMostStages, stay ? (room - stage) / patch : (room - 4 * stage) / patch);
  if (stay && s.patches < fewest) return std::nullopt;
  s.patches = std::max(s.patches, fewest);
  s.weights = stay ? 1 : std::min(kMostStages, (room - s.patches * patch) / stage);
  s.slots = s.patches * patch + s.weights * stage;
  return s;
}

// Weights that stay spare the L2 cache, and wide chunks read whole lines of it.
std::optional<Stages> StagesOf(const TiledView& view, const Shape& shape, const Tile& tile,
                               int64_t room) {
  struct Wish {
    bool stay;
    int64_t planes, patches;
  };
  for (const Wish& wish : {Wish{true, 8, 3},
                           {true, 4, 3},
                           {true, 8, 2},
                           {true, 4, 2},
                           {false, 8, 3},
                           {false, 4, 3},
                           {false, 8, 2},
                           {false, 4, 2},
                           {true, 2, 3},
                           {false, 2, 2}}) {
    if (auto stages = StagesWith(view, shape, tile, room, wish.stay, wish.planes, wish.patches)) {
      return stages;
    }
  }
  return std::nullopt;
}

std::optional<Variant> VariantOf(const TiledView& view, const Gpu& gpu, Shape shape, bool wgmma) {
  const Problem& p = view.problem;
  const auto& [deep, down, across] = view.walks;
  const int64_t even = CeilDiv(view.columns, CeilDiv(view.columns, shape.filters));
  const int64_t grain = even > 64 ? 16 : 8;  // The widths in ptx/wgmma.cuh.
  shape.filters = CeilDiv(even, grain) * grain;
  const Tile tile = TileOf(view, shape.warpgroups * shape.bands);
  const int64_t fixed_bytes =
      kOverheadBytes + (view.turned ? shape.warpgroups * 128 * (shape.bands * 16 + 4) : 0);
  const int64_t room = gpu.shared_bytes_per_sm / shape.resident - kReservedSharedBytes;
  const std::optional<Stages> stages =
      StagesOf(view, shape, tile, (room - fixed_bytes) / kSlotBytes);
  if (!stages) return std::nullopt;

  const int64_t filter_tiles =
      view.sets * deep.phases * down.phases * across.phases * CeilDiv(view.columns, shape.filters);
  const int64_t tile_slots =
      deep.taps * down.taps * across.taps * stages->chunks * stages->planes * shape.filters;
  const bool packed =
      !stages->weights_stay || (!view.whole_filter_slots && tile_slots > kMostGatheredSlots);
  // A block that is alone needs more threads to keep enough loads in flight through registers.
  const bool more_loaders =
      !view.async && shape.resident == 1 && shape.bands * shape.filters <= 192;
  const int64_t producers = more_loaders ? 256 : 128;
  const int64_t threads = shape.warpgroups * 128 + producers;
  const int64_t vector = kFullAlignment / SizeOf(p.out_dtype);
  Constants constants = view.constants;
  constants.insert(
      {{"kWgmma", wgmma},
       {"kWarpgroups", shape.warpgroups},
       {"kBands", shape.bands},
       {"kTileFilters", shape.filters},
       {"kBandColumns", tile.band_columns},
       {"kBandsAcross", tile.bands_across},
       {"kPatchRows", tile.patch_rows},
       {"kPatchColumns", tile.patch_columns},
       {"kChunks", stages->chunks},
       {"kChunkPlanes", stages->planes},
       {"kPlaneSlots", stages->plane_slots},
       {"kPatchStages", stages->patches},
       {"kWeightsStay", stages->weights_stay},
       {"kWeightStages", stages->weights},
       {"kStageTaps", stages->taps},
       {"kPacked", packed},
       {"kLoaders", producers - (stages->weights_stay ? 0 : 32)},
       {"kLoaderRegisters", 65536 / (threads * shape.resident) - 40},
       {"kVector", p.layout == Layout::kChannelsLast
                       ? std::gcd(view.set_outputs, std::gcd(shape.filters / 4, vector))
                       : 1},
       {"kTurnedVector",
        view.turned ? std::gcd(across.outputs, std::gcd(4 * shape.bands, vector)) : 0}});
  Variant variant{{{"warpgroups", shape.warpgroups},
                   {"bands", shape.bands},
                   {"filters", shape.filters},
                   {"resident", shape.resident}}};
  if (packed) {
    variant.launches.push_back(
        {"PackFilter", constants, kPackThreads, CeilDiv(filter_tiles * tile_slots, kPackThreads)});
    variant.workspace_bytes = filter_tiles * tile_slots * kSlotBytes;
  }
  variant.launches.push_back({"Tiled", constants, threads,
                              p.n * deep.places * tile.count * filter_tiles,
                              fixed_bytes + stages->slots * kSlotBytes, shape.resident,
                              /*persistent_multiple=*/stages->weights_stay ? filter_tiles : 1});
  variant.reshaped = p;
  return variant;
}

template <bool kWgmma>
std::vector<Variant> Variants(const Problem& problem, const Gpu& gpu) {
  const std::optional<TiledView> view = TiledView::Of(problem);
  if (!view) return {};
  return VariantsFrom(kShapes,
                      [&](const Shape& shape) { return VariantOf(*view, gpu, shape, kWgmma); });
}

constexpr const char* kSource = "#include \"kernels/families/tiled.cuh\"\n";

}  // namespace

Family TiledFamily() {
  return {"tiled", Family::kWgmma, Variants<true>, kShapes.size(), kSource, /*general=*/true};
}

Family TiledMmaFamily() {
  return {"tiled_mma",    Family::kMmaSync, Variants<false>,
          kShapes.size(), kSource,          /*general=*/true};
}

}  // namespace tvm_cudnn
