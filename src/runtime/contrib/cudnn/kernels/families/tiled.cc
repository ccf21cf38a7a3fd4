#include <algorithm>
#include <numeric>

#include "kernels/families/cost.h"
#include "kernels/families/tiled_view.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kSlotBytes = 16;
constexpr int64_t kOverheadBytes = 1024 + 256;  // Alignment and barriers.
constexpr int64_t kFewestPatches = 2;
constexpr int64_t kMostWeightStages = 8;
constexpr int64_t kMostStageSlots = 1536;  // Of the filter.
constexpr int64_t kMostUnrolledProducts = 72;
constexpr int64_t kMostGatheredSlots = 1024;  // Of the filter. More are worth a launch to pack.
constexpr int64_t kPackThreads = 128;
constexpr int64_t kMostBoxSpan = 256;  // TMA's limits.
constexpr int64_t kMostBoxStep = 8;

struct Shape {
  int64_t warpgroups;
  int64_t bands;    // For each warpgroup.
  int64_t filters;  // At most.
  int64_t resident;
};

constexpr std::array<Shape, 8> kShapes = {{{2, 2, 128, 1},
                                           {2, 4, 64, 1},
                                           {2, 1, 128, 1},
                                           {2, 1, 64, 1},
                                           {1, 2, 96, 2},
                                           {1, 1, 128, 2},
                                           {2, 2, 32, 2},
                                           {1, 1, 80, 3}}};

// A length at which eight threads that write to `count` such runs side by side reach all the banks.
int64_t Skewed(int64_t slots, int64_t count) {
  const int64_t skew = count == 2 || count == 4 ? 8 / count : 1;
  return (CeilDiv(slots, skew) | 1) * skew;
}

// The places of a tile, and the patch of the input under them.
struct Tile {
  int64_t band_columns, bands_across;
  int64_t patch_rows, patch_columns;
  int64_t count;                      // In one slice.
  int64_t pitch, phase_slots, slots;  // Of the patch, in one plane.
  int64_t box_columns;                // Zero unless TMA loads it.
};

void LayOut(const TiledView& view, bool tma, Tile& tile) {
  const TiledView::Walk& down = view.walks[1];
  const TiledView::Walk& across = view.walks[2];
  const int64_t phases = across.stride / across.step;
  tile.pitch = CeilDiv(tile.patch_columns, phases);
  if (tma && std::max(across.stride, down.step) <= kMostBoxStep &&
      tile.patch_rows * down.step <= kMostBoxSpan) {
    // A box starts where the swizzle does, each eight pixels, and has whole rows or part of one.
    const int64_t boxes = CeilDiv(tile.pitch, kMostBoxSpan / across.stride / 8 * 8);
    if (boxes == 1) {
      tile.box_columns = tile.pitch;
    } else if (tile.patch_rows == 1) {
      tile.box_columns = CeilDiv(tile.pitch, boxes * 8) * 8;
      tile.pitch = boxes * tile.box_columns;
    }
  }
  tile.phase_slots = tile.patch_rows * tile.pitch;
  if (tile.box_columns > 0) {
    tile.phase_slots = CeilDiv(tile.phase_slots, 8) * 8;
  } else if (phases > 1) {
    tile.phase_slots = Skewed(tile.phase_slots, phases);
  }
  tile.slots = phases * tile.phase_slots;
}

// The arrangement of bands that costs least, in products and in loads.
Tile TileOf(const TiledView& view, int64_t bands, bool tma) {
  const TiledView::Walk& down = view.walks[1];
  const TiledView::Walk& across = view.walks[2];
  // Channels first, the ends of each short line waste part of a sector.
  const int64_t line_cost = view.problem.layout == Layout::kChannelsFirst ? 16 : 1;
  const auto cost = [&](const Tile& tile) {
    // With no size to go by, that of a large layer.
    const int64_t count = view.extents == Extents::kFixed ? tile.count
                          : down.places > 1
                              ? 1
                              : CeilDiv(bands * 64, tile.bands_across * tile.band_columns);
    return count * (bands * 128 + tile.slots + tile.patch_rows * line_cost) *
           (tile.box_columns > 0 ? 2 : 3);
  };
  std::vector<Tile> tiles;
  for (const int64_t band_columns : {8, 64}) {
    for (int64_t side_by_side = bands; side_by_side > 0; side_by_side /= 2) {
      const int64_t rows = bands / side_by_side * 64 / band_columns;
      const int64_t columns = side_by_side * band_columns;
      Tile tile{band_columns, side_by_side, down.Span(rows),
                across.Span(columns) + (view.lead ? 1 : 0),
                CeilDiv(down.places, rows) * CeilDiv(across.places, columns)};
      if (view.paired) tile.patch_columns += tile.patch_columns % 2;
      LayOut(view, tma, tile);
      tiles.push_back(tile);
    }
  }
  return *std::min_element(tiles.begin(), tiles.end(),
                           [&](const Tile& a, const Tile& b) { return cost(a) < cost(b); });
}

// Padding costs products, and each stage and each narrow box of TMA's a little more.
int64_t ChunkPlanes(const TiledView& view, int64_t most) {
  const auto cost = [&](int64_t planes) {
    return CeilDiv(view.planes, planes) * (2 * planes + planes / std::gcd(planes, 8) + 1);
  };
  int64_t best = 2;
  for (int64_t planes = 4; planes <= most; planes += 2) {
    if (cost(planes) <= cost(best)) best = planes;
  }
  return view.folded ? view.planes : best;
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
                                 int64_t room, bool stay, int64_t most_planes) {
  Stages s{};
  s.planes = ChunkPlanes(view, most_planes);
  s.chunks = CeilDiv(view.planes, s.planes);
  s.plane_slots = tile.box_columns > 0 ? tile.slots : Skewed(tile.slots, s.planes);
  const int64_t patch = s.planes * s.plane_slots;
  const int64_t tap = s.planes * shape.filters;
  const int64_t taps = view.walks[1].taps * view.walks[2].taps;
  const int64_t most_slots =
      stay ? room : std::min(kMostStageSlots, (room - kFewestPatches * patch) / 3);
  s.taps = std::min({taps, most_slots / tap, kMostUnrolledProducts / (s.planes / 2 * shape.bands)});
  if (s.taps < 1) return std::nullopt;
  while (taps % s.taps != 0) --s.taps;
  s.weights_stay = stay;
  // More gain nothing, and take from the L1 cache, which holds the loads that are in flight.
  const int64_t most_patches = tile.box_columns > 0 ? 3 : 2;
  const int64_t stage = stay ? view.walks[0].taps * s.chunks * taps * tap : s.taps * tap;
  s.patches = std::min(most_patches, stay ? (room - stage) / patch : (room - 4 * stage) / patch);
  if (stay && (room - stage) / patch < kFewestPatches) return std::nullopt;
  s.patches = std::max(s.patches, kFewestPatches);
  s.weights = stay ? 1 : std::min(kMostWeightStages, (room - s.patches * patch) / stage);
  s.slots = s.patches * patch + s.weights * stage;
  return s;
}

// Weights that stay spare the L2 cache, and wide chunks read whole lines of it.
std::optional<Stages> StagesOf(const TiledView& view, const Shape& shape, const Tile& tile,
                               int64_t room) {
  struct Wish {
    bool stay;
    int64_t planes;
  };
  for (const Wish& wish :
       {Wish{true, 10}, {true, 4}, {false, 10}, {false, 4}, {true, 2}, {false, 2}}) {
    if (auto stages = StagesWith(view, shape, tile, room, wish.stay, wish.planes)) return stages;
  }
  return std::nullopt;
}

TensorMapSpec InputMap(const TiledView& view, const Tile& tile, int64_t planes) {
  const Problem& p = view.problem;
  const auto& [deep, down, across] = view.walks;
  const Role role = InputsOf(p.pass)[0];
  const int64_t size = SizeOf(p.dtype);
  TensorMapSpec map{role,
                    {role == Role::kX ? p.c : p.k, across.inputs, down.inputs, deep.inputs, p.n}};
  for (size_t axis = 0; axis < 4; ++axis) {
    map.byte_strides.push_back((axis == 0 ? size : map.byte_strides.back()) * map.dims[axis]);
  }
  map.box = {planes * kSlotBytes / size, tile.box_columns * across.stride,
             tile.patch_rows * down.step, 1, 1};
  map.steps = {across.stride, down.step};
  map.element_bytes = size;
  return map;
}

double EstimateOf(const TiledView& view, const Gpu& gpu, const Variant& variant) {
  const Launch& launch = variant.launches.back();
  const auto the = [&](const char* name) { return launch.constants.at(name); };
  const int64_t planes = view.walks[0].taps * the("kChunks") * the("kChunkPlanes");
  const int64_t steps = planes / 2 * view.walks[1].taps * view.walks[2].taps;
  const int64_t slots = planes * the("kPatchRows") * the("kPatchColumns");
  const int64_t weight_bytes = steps * 2 * the("kTileFilters") * kSlotBytes;
  const int64_t kept_bytes = the("kWeightsStay") * weight_bytes;
  const int64_t loads =
      kSlotBytes / SizeOf(view.problem.dtype) / the("kPieceTerms") / (view.paired ? 2 : 1);
  const TileWork work{the("kWarpgroups"),
                      the("kBands"),
                      the("kTileFilters"),
                      steps,
                      slots * kSlotBytes + weight_bytes - kept_bytes,
                      kept_bytes,
                      std::max(the("kVector"), the("kTurnedVector")),
                      the("kWgmma") != 0,
                      launch.maps.empty() ? slots * (loads + 2) : 0,
                      the("kLoaders"),
                      view.turned};
  const double packing_us =
      the("kFollowsPack") != 0 ? 0.45 + 1e-6 * static_cast<double>(variant.workspace_bytes) : 0;
  constexpr double kLongerStartUs = 1;
  return kLongerStartUs + packing_us + EstimateUs(view.problem, gpu, launch, work);
}

std::optional<Variant> VariantOf(const TiledView& view, const Gpu& gpu, Shape shape, bool wgmma) {
  const Problem& p = view.problem;
  const auto& [deep, down, across] = view.walks;
  const int64_t even = CeilDiv(view.columns, CeilDiv(view.columns, shape.filters));
  const int64_t grain = even > 64 ? 16 : 8;  // The widths in ptx/wgmma.cuh.
  shape.filters = CeilDiv(even, grain) * grain;
  const Tile tile = TileOf(view, shape.warpgroups * shape.bands, wgmma && view.whole_slots);
  const bool tma = tile.box_columns > 0;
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
  const bool packed = !stages->weights_stay ||
                      (!view.whole_filter_slots && (p.prepared || tile_slots > kMostGatheredSlots));
  // A block that is alone needs more threads to keep enough loads in flight through registers.
  const bool more_loaders = shape.resident == 1 && shape.bands * shape.filters <= 192;
  const int64_t producers = tma ? (stages->weights_stay ? 32 : 64) : more_loaders ? 256 : 128;
  const int64_t box_planes = tma ? std::gcd(stages->planes, 8) : 1;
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
       {"kPitch", tile.pitch},
       {"kPhaseSlots", tile.phase_slots},
       {"kBoxColumns", tile.box_columns},
       {"kBoxPlanes", box_planes},
       {"kChunks", stages->chunks},
       {"kChunkPlanes", stages->planes},
       {"kPlaneSlots", stages->plane_slots},
       {"kPatchStages", stages->patches},
       {"kWeightsStay", stages->weights_stay},
       {"kWeightStages", stages->weights},
       {"kStageTaps", stages->taps},
       {"kPacked", packed},
       {"kFollowsPack", packed && !p.prepared},
       {"kLoaders", producers - (stages->weights_stay ? 0 : 32)},
       {"kLoaderRegisters", 65536 / (threads * shape.resident) - 40},
       {"kVector", p.layout == Layout::kChannelsLast
                       ? std::gcd(view.set_outputs, std::gcd(shape.filters / 4, vector))
                       : 1},
       {"kTurnedVector", view.turned
                             ? std::gcd(view.extents == Extents::kFixed ? across.outputs : 1,
                                        std::gcd(4 * shape.bands, vector))
                             : 0}});
  Variant variant{{{"warpgroups", shape.warpgroups},
                   {"bands", shape.bands},
                   {"filters", shape.filters},
                   {"resident", shape.resident}}};
  if (packed) {
    variant.launches.push_back(
        {"PackFilter", constants, kPackThreads, CeilDiv(filter_tiles * tile_slots, kPackThreads)});
    variant.packs_filter = true;
    variant.workspace_bytes = filter_tiles * tile_slots * kSlotBytes;
  }
  variant.launches.push_back({"Tiled", constants, threads,
                              p.n * deep.places * tile.count * filter_tiles,
                              fixed_bytes + stages->slots * kSlotBytes, shape.resident,
                              /*persistent_multiple=*/stages->weights_stay ? filter_tiles : 1});
  if (tma) variant.launches.back().maps = {InputMap(view, tile, box_planes)};
  variant.estimate_us = EstimateOf(view, gpu, variant);
  variant.reshaped = p;
  return variant;
}

template <bool kWgmma>
std::vector<Variant> Variants(const Problem& problem, const Gpu& gpu, Extents extents) {
  const std::optional<TiledView> view = TiledView::Of(problem, extents);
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
