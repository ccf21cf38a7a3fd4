#include "kernels/families/cost.h"

#include <algorithm>
#include <cmath>

#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

double ProductsPerUs(DType dtype) { return 7e8 / static_cast<double>(SizeOf(dtype)); }

// One step of one band is bound by the tensor cores, or by reading its operands from shared memory.
double StepUs(const TileWork& tile) {
  constexpr double kCyclesPerUs = 1800;
  const auto filters = static_cast<double>(tile.filters);
  return (tile.wgmma ? std::max(filters / 2, 16 + filters / 4)
                     : std::max(0.8 * filters, 16 + filters / static_cast<double>(tile.bands))) /
         kCyclesPerUs;
}

}  // namespace

double MemoryUs(const Problem& problem) {
  constexpr double kBytesPerUs = 2.9e6;
  int64_t bytes = 0;
  for (const Operand each : OperandsOf(problem)) bytes += Describe(problem, each).dense_bytes();
  return static_cast<double>(bytes) / kBytesPerUs;
}

double EpilogueInstructions(const Problem& problem) {
  double count = SizeOf(problem.out_dtype) == 1 ? 3 : 1;
  for (const Step& step : problem.epilogue) {
    const bool is_curve = InfoOf(step.kind).shape == StepInfo::kCurve;
    count += step.kind == StepKind::kGelu       ? 13
             : is_curve                         ? 9
             : step.kind == StepKind::kResidual ? 2.5
                                                : 1;
  }
  return count + (problem.statistics != Statistics::kNone ? 3 : 0);
}

double EstimateUs(const Problem& problem, const Gpu& gpu, const Launch& launch,
                  const TileWork& tile) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const int64_t multiple = launch.persistent_multiple;
  const int64_t blocks =
      std::min(launch.blocks,
               std::max<int64_t>(gpu.sm_count * launch.blocks_per_sm / multiple, 1) * multiple);
  const double resident = real(CeilDiv(blocks, gpu.sm_count));
  // Of the busiest multiprocessor: between an even spread, and the longest blocks all on one.
  const double tiles = (2 * real(CeilDiv(launch.blocks, gpu.sm_count)) +
                        resident * real(CeilDiv(launch.blocks, blocks))) /
                       3;

  const double outputs = real(tile.warpgroups * tile.bands * 64 * tile.filters);
  const double turns = tile.turned ? outputs / real(tile.bands) : 0;
  const double epilogue_us = outputs * (1.7e-5 + 3e-4 / real(tile.vector)) + 4.4e-5 * turns;
  // Only other warpgroups can use the tensor cores during an epilogue.
  const double compute_us = real(tile.steps * tile.warpgroups * tile.bands) * StepUs(tile) +
                            epilogue_us / (real(tile.warpgroups) * resident);
  const double traffic_us =
      6.6e-6 * real(tile.loaded_bytes) + 2.4e-5 * outputs + (tile.vector == 1 ? 1e-4 * turns : 0) +
      1.06e-3 * real(tile.gathered) / std::sqrt(real(tile.gatherers * launch.blocks_per_sm));
  const double start_us = 2.35 + 1e-5 * real(tile.kept_bytes) * resident;
  Problem steps;
  steps.epilogue = problem.prologue;
  const double prologue_us = real(tile.prologue_slots) *
                             (4e-4 + 0.9e-4 * EpilogueInstructions(steps)) / std::sqrt(resident);
  return start_us + std::hypot(tiles * compute_us, tiles * std::hypot(traffic_us, prologue_us),
                               MemoryUs(problem));
}

double UnfusedUs(const Problem& problem) {
  double total = 0;
  for (size_t i = 0; i < MemberCount(problem); ++i) {
    const Problem p = PartOf(problem, i, 1);
    const auto outputs = static_cast<double>(Describe(p, OutputOf(p)).elements());
    const double products_per_us = p.IsDepthwise() ? 1.1e7 : ProductsPerUs(p.dtype);
    total += std::hypot(4.2, 1.1 * MemoryUs(p),
                        outputs * static_cast<double>(SumLength(p)) / products_per_us);
    if (HasPrologue(p))
      total += std::hypot(3, static_cast<double>(Describe(p, Role::kX).elements()) * 1.4e-6);
    if (p.statistics != Statistics::kNone) total += std::hypot(3, outputs * 8e-7);
  }
  return total;
}

double LibraryUs(const Problem& problem) {
  Problem forward = problem;
  forward.pass = Pass::kForward;
  const double products = static_cast<double>(Describe(problem, Role::kY).elements()) *
                          static_cast<double>(SumLength(forward));
  return 6 + std::hypot(products / ProductsPerUs(problem.dtype), MemoryUs(problem));
}

}  // namespace tvm_cudnn
