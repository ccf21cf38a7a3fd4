#include "kernels/families/dense.h"

#include <algorithm>

#include "kernels/families/cost.h"
#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostStages = 24;
constexpr int64_t kMostCopyPixels = 256;
constexpr int64_t kMostPadding = 127;
constexpr int64_t kMostOffset = 255;
constexpr int64_t kMostStride = 8;
constexpr int64_t kMostPaddingSums = 1 << 20;
constexpr int64_t kTableThreads = 9 * int64_t{32};  // A warp for each tap of the usual filter.

struct Shape {
  int64_t warpgroups;  // With 64 pixels each.
  int64_t filters;
  int64_t resident;  // Blocks on a multiprocessor.
};

constexpr std::array<Shape, 8> kShapes = {{{2, 64, 2},
                                           {2, 128, 1},
                                           {3, 128, 1},
                                           {1, 128, 2},
                                           {2, 64, 1},

                                           {2, 128, 2},
                                           {2, 256, 1},
                                           {1, 64, 3}}};

// With `shared_taps`, one image's padding after an axis is the next row's, or the next image's,
// padding before it.
int64_t GridSize(const Problem& p, size_t axis, bool shared_taps) {
  const int64_t outputs = p.OutputSize()[axis];
  if (!shared_taps) return outputs;
  return std::max(outputs, p.size[axis] + std::max(p.pad_before[axis], p.pad_after[axis]));
}

TensorMapSpec PixelsMap(const Problem& p, int64_t pixels, bool shared_taps) {
  const int64_t pixel = p.c * SizeOf(p.dtype);
  TensorMapSpec map{Role::kX,
                    {p.c, p.size[2], p.size[1], p.n},
                    {pixel, pixel * p.size[2], pixel * p.size[2] * p.size[1]},
                    {kRowBytes / SizeOf(p.dtype), pixels}};
  map.element_bytes = SizeOf(p.dtype);
  for (const size_t axis : {2, 1}) {
    const int64_t span = (GridSize(p, axis, shared_taps) - 1) * p.stride[axis] + 1;
    map.lower.push_back(-p.pad_before[axis]);
    map.upper.push_back(span - p.pad_before[axis] - p.size[axis]);
    map.steps.push_back(p.stride[axis]);
  }
  return map;
}

// TMA's limits on a bounding box, and on a tap's offset in it.
bool CanCopy(const Problem& p, const TensorMapSpec& map, bool shared_taps) {
  const auto near = [](int64_t distance) { return std::abs(distance) <= kMostPadding; };
  return std::all_of(map.lower.begin(), map.lower.end(), near) &&
         std::all_of(map.upper.begin(), map.upper.end(), near) &&
         std::max(p.stride[1], p.stride[2]) <= kMostStride &&
         (shared_taps || std::max(FilterReach(p, 1), FilterReach(p, 2)) <= kMostOffset);
}

// Adds the launch that makes the table of epilogue/padding_sums.cuh.
std::optional<Variant> WithPaddingSums(const Problem& p, Variant variant) {
  Constants& constants = variant.launches[0].constants;
  int64_t count = p.k;
  for (const auto& [axis, name] : {std::pair{1, "Rows"}, {2, "Columns"}}) {
    const int64_t outputs = p.OutputSize()[axis];
    const auto starting_before = [&, axis = axis](int64_t position) {
      return std::min(outputs,
                      CeilDiv(std::max<int64_t>(position + p.pad_before[axis], 0), p.stride[axis]));
    };
    const int64_t before = starting_before(0);
    const int64_t inner = starting_before(p.size[axis] - FilterReach(p, axis) + 1) - before;
    const int64_t skipped = std::max<int64_t>(inner - 1, 0);
    constants.insert({{Concat("k", name, "Before"), before}, {Concat("kSkipped", name), skipped}});
    count *= outputs - skipped;
  }
  if (count > kMostPaddingSums) return std::nullopt;
  constexpr int64_t kIntBytes = 4;
  variant.packed_bytes = count * kIntBytes;
  *variant.estimate_us += p.prepared ? 0 : 2;
  const Launch table{"PaddingSums", constants, kTableThreads, p.k, Product(p.filter) * kIntBytes};
  variant.launches.insert(variant.launches.begin(), table);
  return variant;
}

std::optional<Variant> VariantOf(const Problem& p, const Gpu& gpu, const Shape& shape,
                                 bool shared_taps) {
  const int64_t rows = GridSize(p, 1, shared_taps);
  const int64_t columns = GridSize(p, 2, shared_taps);
  const int64_t pixels = shape.warpgroups * 64;
  const int64_t halo = shared_taps ? (FilterReach(p, 1) - 1) * columns + FilterReach(p, 2) - 1 : 0;
  const int64_t copies = CeilDiv(pixels + halo, kMostCopyPixels);
  const int64_t copy_pixels = CeilDiv(pixels + halo, copies * 8) * 8;
  const int64_t pixel_bytes = copies * copy_pixels * kRowBytes;
  const int64_t weight_bytes = shape.filters * kRowBytes;
  const int64_t taps = shared_taps ? Product(p.filter) : 1;  // That use one stage of pixels.
  const int64_t steps = CeilDiv(p.c / p.groups * SizeOf(p.dtype), kRowBytes) * Product(p.filter);
  const int64_t room =
      gpu.shared_bytes_per_sm / shape.resident - kReservedSharedBytes - kOverheadBytes;

  const int64_t fewest_pixel_stages = taps > 1 ? 2 : 3;
  const bool stay =
      steps <= kMostStages && steps * weight_bytes + fewest_pixel_stages * pixel_bytes <= room;
  const int64_t pixel_stages = std::min(
      kMostStages, stay ? (room - steps * weight_bytes) / pixel_bytes
                        : std::max<int64_t>(2, room / (pixel_bytes + taps * weight_bytes)));
  const int64_t weight_stages =
      stay ? steps : std::min(kMostStages, (room - pixel_stages * pixel_bytes) / weight_bytes);
  const TensorMapSpec pixels_map = PixelsMap(p, copy_pixels, shared_taps);
  if ((!stay && weight_stages < 3) || shape.filters >= p.k / p.groups + 64 ||
      !CanCopy(p, pixels_map, shared_taps) || p.n * rows * columns > INT32_MAX / 2) {
    return std::nullopt;
  }
  const int64_t filter_tiles = p.groups * CeilDiv(p.k / p.groups, shape.filters);
  // The columns that are finished together. Where the sums leave few registers, more would spill.
  const int64_t threads = shape.warpgroups * 128 + 32;
  const int64_t at_once = RegistersFor(threads, shape.resident) - shape.filters / 2 < 48
                              ? shape.filters / 4
                              : shape.filters;
  const Launch launch{"Dense",
                      {{"kWarpgroups", shape.warpgroups},
                       {"kTileFilters", shape.filters},
                       {"kAtOnce", at_once},
                       {"kGridRows", rows},
                       {"kGridColumns", columns},
                       {"kSharedTaps", shared_taps},
                       {"kCopies", copies},
                       {"kCopyPixels", copy_pixels},
                       {"kPixelStages", pixel_stages},
                       {"kWeightStages", weight_stages},
                       {"kWeightsStay", stay}},
                      threads,
                      CeilDiv(p.n * rows * columns, pixels) * filter_tiles,
                      kOverheadBytes + pixel_stages * pixel_bytes + weight_stages * weight_bytes,
                      shape.resident,
                      /*persistent_multiple=*/filter_tiles,
                      {pixels_map, WeightsMap(p, shape.filters)}};
  // Released ids call the warpgroups "teams".
  Variant variant{
      {{"teams", shape.warpgroups}, {"filters", shape.filters}, {"resident", shape.resident}},
      {launch}};
  const int64_t all_weight_bytes = steps * weight_bytes;
  variant.estimate_us = EstimateUs(
      p, gpu, launch,
      {shape.warpgroups, 1, shape.filters, SumLength(p) * SizeOf(p.dtype) / 32,
       steps / taps * pixel_bytes + (stay ? 0 : all_weight_bytes), stay ? all_weight_bytes : 0});
  return p.pad_value != 0 ? WithPaddingSums(p, variant) : variant;
}

std::vector<Variant> Variants(const Problem& p, const Gpu& gpu, Extents extents) {
  if (extents == Extents::kRunTime) return {};
  // Ungrouped layers with fewer channels have `few_inputs`.
  if (!IsPlanar(p) || p.c / p.groups * SizeOf(p.dtype) % 32 != 0 || p.c < 48 ||
      p.k / p.groups % 32 != 0) {
    return {};
  }
  // A copy can skip pixels, but then no tap is a fixed distance from another.
  const bool can_share = p.stride[1] == 1 && p.stride[2] == 1;
  return VariantsFrom(kShapes, [&](const Shape& shape) {
    const auto variant = can_share ? VariantOf(p, gpu, shape, /*shared_taps=*/true) : std::nullopt;
    return variant ? variant : VariantOf(p, gpu, shape, /*shared_taps=*/false);
  });
}

}  // namespace

TensorMapSpec WeightsMap(const Problem& p, int64_t filters) {
  const int64_t row = SumLength(p) * SizeOf(p.dtype);
  TensorMapSpec map{Role::kW,
                    {SumLength(p), 2, 4, 4, p.k / 32},
                    {row, 8 * row, 2 * row, 32 * row},
                    {kRowBytes / SizeOf(p.dtype), 2, 4, 4, filters / 32}};
  map.element_bytes = SizeOf(p.dtype);
  return map;
}

Family DenseFamily() {
  Family family{"dense", Family::kWgmma, Variants, kShapes.size()};
  family.takes_slices = true;
  family.takes_bytes = Family::kIntegers;
  return family;
}

}  // namespace tvm_cudnn
