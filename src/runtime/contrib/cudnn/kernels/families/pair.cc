#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/families/cost.h"
#include "kernels/families/dense.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostFilters = 256;
constexpr int64_t kMostWeightStages = 16;

struct Shape {
  int64_t warpgroups;  // With 64 pixels each.
  int64_t resident;
};

constexpr std::array<Shape, 4> kShapes = {{{2, 1}, {2, 2}, {3, 1}, {4, 1}}};

double EstimateOf(const Problem& p, const Gpu& gpu, const Shape& shape, int64_t tiles,
                  int64_t streamed_bytes) {
  const Problem& first = p.earlier[0];
  const auto each = [&](int64_t count) {  // For the tiles of the busiest multiprocessor.
    return static_cast<double>(count * CeilDiv(tiles, gpu.sm_count));
  };
  const double products = each(shape.warpgroups * first.k * (first.c + p.k) * SizeOf(p.dtype)) / 64;
  const double steps =
      (each(first.k) * EpilogueInstructions(first) + each(p.k) * EpilogueInstructions(p)) *
      static_cast<double>(shape.warpgroups) / 1.6;
  // With few warpgroups, the tensor cores wait for the epilogues.
  const double overlap = 1 / static_cast<double>(shape.warpgroups * shape.resident);
  const double cycles = std::hypot(std::max(products, steps) + std::min(products, steps) * overlap,
                                   each(streamed_bytes) / 45);
  return 3.5 + std::hypot(cycles / 1750, MemoryUs(p));
}

std::optional<Variant> VariantOf(const Problem& p, const Gpu& gpu, const Shape& shape) {
  const Problem& first = p.earlier[0];
  const int64_t size = SizeOf(p.dtype);
  const int64_t chunk = kRowBytes / size;
  const int64_t chunks = CeilDiv(first.k, chunk);
  const int64_t pixels = shape.warpgroups * 64;
  const int64_t pixel_bytes = CeilDiv(first.c, chunk) * pixels * kRowBytes;
  const int64_t weight_bytes = (CeilDiv(first.c, chunk) * chunk + p.k) * kRowBytes;
  const int64_t fixed_bytes = kOverheadBytes + pixels * kRowBytes;
  const int64_t room =
      gpu.shared_bytes_per_sm / shape.resident - kReservedSharedBytes - fixed_bytes;
  const bool stay = chunks <= kMostWeightStages && chunks * weight_bytes + pixel_bytes <= room;
  const int64_t pixel_stages = 2 * pixel_bytes + (stay ? chunks : 3) * weight_bytes <= room ? 2 : 1;
  const int64_t weight_stages =
      stay ? chunks : std::min<int64_t>((room - pixel_stages * pixel_bytes) / weight_bytes, 6);
  const int64_t threads = shape.warpgroups * 128 + 32;
  if ((!stay && weight_stages < 2) ||
      p.k / 2 + chunk / 2 + 32 > RegistersFor(threads, shape.resident))
    return std::nullopt;

  const int64_t all = p.n * Product(p.size);
  const int64_t row = first.c * size;
  TensorMapSpec x{Role::kX,
                  {first.c, all, 1, 1, 1},
                  {row, row * all, row * all, row * all},
                  {chunk, pixels, 1, 1, 1}};
  x.element_bytes = size;
  TensorMapSpec last_weights = WeightsMap(p, p.k);
  last_weights.member = 1;
  Variant variant{{{"warpgroups", shape.warpgroups}, {"resident", shape.resident}},
                  {{"Pair",
                    {{"kWarpgroups", shape.warpgroups},
                     {"kPixels", all},
                     {"kPixelStages", pixel_stages},
                     {"kWeightStages", weight_stages},
                     {"kWeightsStay", stay}},
                    threads,
                    CeilDiv(all, pixels),
                    fixed_bytes + pixel_stages * pixel_bytes + weight_stages * weight_bytes,
                    shape.resident,
                    /*persistent_multiple=*/1,
                    {x, WeightsMap(first, chunk), last_weights}}}};
  variant.estimate_us =
      EstimateOf(p, gpu, shape, CeilDiv(all, pixels), stay ? 0 : chunks * weight_bytes);
  return variant;
}

std::vector<Variant> Variants(const Problem& p, const Gpu& gpu, Extents /*extents*/) {
  if (p.earlier.size() != 1 || !IsPointwise(p) || !IsPointwise(p.earlier[0]) ||
      !IsStraight(p, 32) || p.statistics != Statistics::kNone ||
      p.earlier[0].c * SizeOf(p.dtype) % 16 != 0 || p.k > kMostFilters) {
    return {};
  }
  // Two threads hold a pixel while they apply a prologue.
  const Problem& first = p.earlier[0];
  if (HasPrologue(first) && (first.per_sample || first.c % 16 != 0 || first.c > kMostFilters))
    return {};
  return VariantsFrom(kShapes, [&](const Shape& shape) { return VariantOf(p, gpu, shape); });
}

}  // namespace

Family PairFamily() {
  Family family{"pair", Family::kWgmma, Variants, kShapes.size()};
  family.takes_bytes = Family::kIntegers;
  family.scope = Family::kChains;
  return family;
}

}  // namespace tvm_cudnn
