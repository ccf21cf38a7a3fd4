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
constexpr int64_t kMostFloat8Planes = 8;      // Over the taps of a stage, whose sums are partial.
constexpr int64_t kPackThreads = 128;
constexpr int64_t kProducerRegisters = 32;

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

using Tile = TiledView::Tile;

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
  const bool is_partial = view.problem.dtype == DType::kFloat8;
  s.planes = view.ChunkPlanes(is_partial ? std::min(most_planes, kMostFloat8Planes) : most_planes);
  s.chunks = CeilDiv(view.planes, s.planes);
  s.plane_slots = tile.box_columns > 0 ? tile.slots : Skewed(tile.slots, s.planes);
  const int64_t patch = s.planes * s.plane_slots;
  const int64_t tap = s.planes * shape.filters;
  const int64_t taps = view.walks[1].taps * view.walks[2].taps;
  const int64_t most_slots =
      stay ? room : std::min(kMostStageSlots, (room - kFewestPatches * patch) / 3);
  s.taps = std::min({taps, most_slots / tap, kMostUnrolledProducts / (s.planes / 2 * shape.bands)});
  if (is_partial) s.taps = std::min(s.taps, kMostFloat8Planes / s.planes);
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

// The fewest threads that can hold a pixel between them, to normalize it. Zero if none can.
int64_t NormLanes(const Problem& p) {
  constexpr int64_t kMostSlots = 7;
  constexpr int64_t kMostLanes = 2;  // For wider pixels a pass of its own is faster.
  const int64_t slots = Describe(p, InputsOf(p.pass)[0]).dims[1] / 8;
  for (int64_t lanes = 1; p.norm != Norm::kNone && lanes <= kMostLanes && slots % lanes == 0;
       lanes *= 2) {
    if (slots / lanes <= kMostSlots) return lanes;
  }
  return 0;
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
                      view.turned,
                      slots * (the("kNormLanes") > 0       ? 2
                               : HasPrologue(view.problem) ? 1
                                                           : 0)};
  const double packing_us =
      the("kFollowsPack") != 0 ? 0.45 + 1e-6 * static_cast<double>(variant.packed_bytes) : 0;
  constexpr double kLongerStartUs = 1;
  return kLongerStartUs + packing_us + EstimateUs(view.problem, gpu, launch, work);
}

std::optional<Variant> VariantOf(const TiledView& view, const Gpu& gpu, Shape shape, bool wgmma) {
  const Problem& p = view.problem;
  const auto& [deep, down, across] = view.walks;
  // Partial sums take as many registers again.
  if (p.dtype == DType::kFloat8) shape.filters = std::min(shape.filters, 128 / shape.bands);
  const int64_t even = CeilDiv(view.columns, CeilDiv(view.columns, shape.filters));
  const int64_t grain =
      even > (IsInteger(p.dtype) ? 32 : 64) ? 16 : 8;  // The widths in ptx/wgmma.cuh.
  shape.filters = CeilDiv(even, grain) * grain;
  const Tile tile = view.TileOf(shape.warpgroups * shape.bands, wgmma && view.whole_slots);
  const bool tma = tile.box_columns > 0;
  const int64_t fixed_bytes = kOverheadBytes +
                              (view.turned ? shape.warpgroups * 128 * (shape.bands * 16 + 4) : 0) +
                              (p.norm != Norm::kNone ? tile.slots * 8 : 0);
  const int64_t room = gpu.shared_bytes_per_sm / shape.resident - kReservedSharedBytes;
  const std::optional<Stages> stages =
      StagesOf(view, shape, tile, (room - fixed_bytes) / kSlotBytes);
  if (!stages && !wgmma && shape.resident > 1) {  // Most other GPUs have less shared memory.
    --shape.resident;
    return VariantOf(view, gpu, shape, wgmma);
  }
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
  const bool changes_input = ChangesInput(p) || (tma && p.pad_value != 0);
  if (changes_input && !tma) return std::nullopt;
  const int64_t threads = shape.warpgroups * 128 + (changes_input ? 256 : producers);
  const int64_t vector = kFullAlignment / SizeOf(p.out_dtype);
  Constants constants = view.ConstantsWith(tile);
  constants.insert(
      {{"kWgmma", wgmma},
       {"kWarpgroups", shape.warpgroups},
       {"kBands", shape.bands},
       {"kTileFilters", shape.filters},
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
                       ? std::gcd(std::gcd(view.set_outputs, Describe(p, OutputOf(p)).dims[1]),
                                  std::gcd(shape.filters / 4, vector))
                       : 1},
       {"kTurnedVector", view.turned
                             ? std::gcd(view.extents == Extents::kFixed ? across.outputs : 1,
                                        std::gcd(4 * shape.bands, vector))
                             : 0}});
  // The warpgroups trade registers, as the sums need more than an even share.
  const int64_t share = RegistersFor(threads, shape.resident);
  if (changes_input && share < shape.filters / 2 + 32) return std::nullopt;  // For one WGMMA.
  const int64_t prologue_registers = std::min<int64_t>(share, share > 80 ? 80 : 64);
  constants.insert({{"kPrologueRegisters", changes_input ? prologue_registers : 0},
                    {"kProducerRegisters", kProducerRegisters},
                    {"kSumRegisters", changes_input ? (share * threads / 128 - prologue_registers -
                                                       kProducerRegisters) /
                                                          shape.warpgroups / 8 * 8
                                                    : 0},
                    {"kChangesInput", changes_input},
                    {"kPerSample", p.per_sample},
                    {"kSamplePixels", view.sample_pixels},
                    {"kNormLanes", NormLanes(p)}});
  const Dims shuffle = p.shuffle.empty() ? Dims(3, 1) : p.shuffle;
  constants.insert({{"kShuffleSlices", shuffle[0]},
                    {"kShuffleRows", shuffle[1]},
                    {"kShuffleColumns", shuffle[2]}});
  Variant variant{{{"warpgroups", shape.warpgroups},
                   {"bands", shape.bands},
                   {"filters", shape.filters},
                   {"resident", shape.resident}}};
  if (packed) {
    variant.launches.push_back(
        {"PackFilter", constants, kPackThreads, CeilDiv(filter_tiles * tile_slots, kPackThreads)});
    variant.packed_bytes = filter_tiles * tile_slots * kSlotBytes;
  }
  variant.launches.push_back({"Tiled", constants, threads,
                              p.n * deep.places * tile.count * filter_tiles,
                              fixed_bytes + stages->slots * kSlotBytes, shape.resident,
                              /*persistent_multiple=*/stages->weights_stay ? filter_tiles : 1});
  if (tma) variant.launches.back().maps = {InputMap(view, tile, box_planes)};
  variant.estimate_us = EstimateOf(view, gpu, variant);
  variant.reshaped = p;
  if (p.statistics == Statistics::kNone) return variant;

  // A block keeps its filters, and the count of blocks is fixed, since each leaves parts of its
  // own.
  Launch& launch = variant.launches.back();
  const int64_t walkers = std::clamp<int64_t>(gpu.sm_count * shape.resident / filter_tiles, 1,
                                              launch.blocks / filter_tiles);
  launch.blocks = walkers * filter_tiles;
  launch.persistent_multiple = 0;
  int64_t rows = 8;  // Of a warp's lanes, each of which has four columns.
  while (rows * shape.filters > 32 * 4) rows /= 2;
  const int64_t phases =
      deep.phases * down.phases * across.phases * view.columns / view.set_outputs;
  const int64_t parts =
      std::min(walkers, deep.places * tile.count) * phases * shape.warpgroups * 4 * rows;
  launch.constants.insert({{"kParts", parts}, {"kMomentRows", rows}, {"kWalkers", walkers}});
  return WithMergedMoments(p, parts, variant);
}

template <bool kWgmma>
std::vector<Variant> Variants(const Problem& problem, const Gpu& gpu, Extents extents) {
  const std::optional<TiledView> view = TiledView::Of(problem, extents);
  if (!view || (ChangesInput(problem) && SizeOf(problem.dtype) != 2) || problem.pool > 1 ||
      (problem.norm != Norm::kNone && NormLanes(problem) == 0) ||
      (IsResampled(problem) && problem.layout != Layout::kChannelsLast)) {
    return {};
  }
  if (problem.statistics != Statistics::kNone &&
      (problem.layout != Layout::kChannelsLast || view->set_outputs % 4 != 0)) {
    return {};
  }
  return VariantsFrom(kShapes,
                      [&](const Shape& shape) { return VariantOf(*view, gpu, shape, kWgmma); });
}

constexpr const char* kSource = "#include \"kernels/families/tiled.cuh\"\n";

}  // namespace

Family TiledFamily() {
  return {"tiled",
          Family::kWgmma,
          Variants<true>,
          kShapes.size(),
          kSource,
          /*general=*/true,
          {Pass::kForward, Pass::kBackwardData},
          /*takes_slices=*/true,
          Family::kIntegersAndFloat8,
          Family::kOneMember};
}

Family TiledMmaFamily() {
  return {"tiled_mma",
          Family::kMmaSync,
          Variants<false>,
          kShapes.size(),
          kSource,
          /*general=*/true,
          {Pass::kForward, Pass::kBackwardData},
          /*takes_slices=*/true,
          Family::kIntegersAndFloat8,
          Family::kOneMember};
}

}  // namespace tvm_cudnn
