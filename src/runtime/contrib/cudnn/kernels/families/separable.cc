#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "kernels/families/cost.h"
#include "kernels/families/family.h"
#include "kernels/families/grouped.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostProjectionSums = 64;  // For each thread.
constexpr int64_t kMostStripRows = 14;

struct Shape {
  int64_t warps;
  int64_t chunk;   // Of the wide channels.
  int64_t pixels;  // In a tile, at most.
};

constexpr std::array<Shape, 8> kShapes = {{{8, 32, 448},
                                           {8, 32, 128},
                                           {4, 32, 128},
                                           {8, 64, 256},
                                           {8, 64, 64},
                                           {16, 64, 256},
                                           {16, 128, 112},
                                           {16, 128, 32}}};

struct Members {
  const Problem* expand = nullptr;
  const Problem* slide = nullptr;
  const Problem* project = nullptr;  // Optional.
  int64_t size = 0;                  // Of an element.
  int64_t piece = 16;                // The bytes that every row's start is a multiple of.
  Dims outputs = {};
};

bool IsSliding(const Problem& p) {
  return p.IsDepthwise() && p.k == p.c && IsPlanar(p) && Product(p.filter) <= kMostTaps &&
         SizeOf(p.out_dtype) == SizeOf(p.dtype) && p.statistics != Statistics::kVariance;
}

std::optional<Members> MembersOf(const Problem& p) {
  Members m;
  size_t next = 0;
  const auto take = [&](bool (*is_kind)(const Problem&)) -> const Problem* {
    if (next == MemberCount(p) || !is_kind(MemberOf(p, next))) return nullptr;
    m.piece = std::gcd(m.piece, MemberOf(p, next).c * SizeOf(p.dtype));
    return &MemberOf(p, next++);
  };
  m.expand = take(IsPointwise);
  m.slide = take(IsSliding);
  m.project = take(IsPointwise);
  if (m.expand == nullptr || m.slide == nullptr || next != MemberCount(p) || m.piece < 4 ||
      HasPrologue(MemberOf(p, 0)) || !IsStraight(p, 8)) {
    return std::nullopt;
  }
  const auto leaves_the_chip = [](const Problem& member) {
    return member.is_output || HasStep(member, StepKind::kResidual);
  };
  if (std::any_of(p.earlier.begin(), p.earlier.end(), leaves_the_chip) ||
      HasStep(*m.slide, StepKind::kResidual) ||
      (m.project != nullptr && p.statistics != Statistics::kNone)) {
    return std::nullopt;
  }
  m.size = SizeOf(p.dtype);
  m.outputs = p.OutputSize();
  return m;
}

// What a block does for one chunk.
struct Work {
  void Add(int64_t warps, double instructions) {
    issued += static_cast<double>(warps) * instructions;
    longest += instructions;
  }

  double issued = 0;   // Instructions of all the warps.
  double longest = 0;  // One warp's share.
  int64_t products = 0;
  int64_t shared_cycles = 0;
  int64_t registers = 0;  // Beside the projection's sums.
};

double Real(int64_t count) { return static_cast<double>(count); }

class Block {
 public:
  Block(const Members& m, const Shape& shape, int64_t rows, int64_t columns)
      : m_(m),
        shape_(shape),
        rows_(rows),
        columns_(columns),
        patch_rows_(Reach(*m.slide, 1, rows)),
        pitch_(CeilDiv(Reach(*m.slide, 2, columns), m.slide->stride[2]) * m.slide->stride[2]),
        plane_slots_(CeilDiv(patch_rows_ * pitch_ - 2, 8) * 8 + 2) {
    const int64_t chunk = shape.chunk * m.size;
    bytes_[kExpanded] = plane_slots_ * chunk;
    bytes_[kFiltered] = rows * columns * (chunk + 16);
    bytes_[kSlideWeights] = chunk * Product(m.slide->filter);
    PlanExpansion();
    PlanStrips();
    if (m.project != nullptr) PlanProjection();
    for (size_t part = 0; part < bytes_.size(); ++part) {
      copied_ += IsCopied(part) ? bytes_.at(part) : 0;
    }
    work_.Add(shape.warps, 30 + Real(CeilDiv(copied_, m.piece * shape.warps * 32)) * 12);
    work_.shared_cycles += copied_ / 64;
  }

  /// With `chunks` for each block. Nothing if it does not fit.
  std::optional<double> EstimateUs(const Gpu& gpu, double memory_us, int64_t chunks) const {
    const int64_t resident = Resident(gpu);
    if (resident == 0 || 16 * project_bands_ * project_sets_ > kMostProjectionSums) {
      return std::nullopt;
    }
    const int64_t load = CeilDiv(Blocks(chunks), gpu.sm_count);
    const double busy = std::hypot(
        work_.issued / 3.2, std::hypot(1.54 * Real(work_.products), Real(work_.shared_cycles)),
        Real(copied_) / 45);
    const double alone = 2.5 * work_.longest + 400;
    const double edge = Real(bytes_[kPatch]) / 25 +
                        Real(shape_.warps) * (70 + 50 * Real(project_bands_ * project_sets_));
    const double cycles = std::hypot(Real(load) * (Real(chunks) * busy + edge),
                                     Real(CeilDiv(load, resident)) * (Real(chunks) * alone + 3000));
    return 2 + std::hypot(cycles / 1750, memory_us);
  }

  Variant VariantWith(const Problem& p, const Gpu& gpu, int64_t chunks) const {
    Constants constants = {{"kProjects", m_.project != nullptr},
                           {"kChunk", shape_.chunk},
                           {"kBlockChunks", chunks},
                           {"kPiece", m_.piece},
                           {"kTileRows", rows_},
                           {"kTileColumns", columns_},
                           {"kPatchRows", patch_rows_},
                           {"kPitch", pitch_},
                           {"kPlaneSlots", plane_slots_},
                           {"kInputBytes", input_bytes_},
                           {"kExpandBands", expand_bands_},
                           {"kRows", strip_rows_},
                           {"kProjectBands", project_bands_},
                           {"kProjectSets", std::max<int64_t>(project_sets_, 1)},
                           {"kProjectAcross", project_across_}};
    int64_t offset = 0;
    for (size_t i = 0; i < bytes_.size(); ++i) {
      constants.insert(
          {{Concat(kNames.at(i), "At"), offset}, {Concat(kNames.at(i), "Bytes"), bytes_.at(i)}});
      offset += BytesOf(i);
    }
    const Variant variant{
        {{"warps", shape_.warps}, {"chunk", shape_.chunk}, {"rows", rows_}, {"columns", columns_}},
        {{"Separable", constants, shape_.warps * 32, Blocks(chunks), offset,
          std::min(Resident(gpu), CeilDiv(Blocks(chunks), gpu.sm_count))}}};
    return p.statistics == Statistics::kNone
               ? variant
               : WithMergedMoments(p, Tiles() * StripBands(strip_rows_), variant);
  }

 private:
  // The parts of shared memory.
  enum Part { kPatch, kExpanded, kFiltered, kExpandWeights, kSlideWeights, kProjectWeights };
  static constexpr std::array kNames = {"kPatch",         "kExpanded",     "kFiltered",
                                        "kExpandWeights", "kSlideWeights", "kProjectWeights"};

  int64_t Tiles() const { return CeilDiv(m_.outputs[1], rows_) * CeilDiv(m_.outputs[2], columns_); }
  int64_t Blocks(int64_t chunks) const {
    return m_.slide->n * Tiles() * CeilDiv(m_.slide->k, chunks * shape_.chunk);
  }
  int64_t StripBands(int64_t strip_rows) const {
    return CeilDiv(rows_ / strip_rows * columns_, 16);
  }

  // What is copied while the chunk before is in use has two buffers.
  static bool IsCopied(size_t part) { return part > kFiltered; }
  int64_t BytesOf(size_t part) const {
    return CeilDiv(bytes_.at(part) * (IsCopied(part) && m_.slide->k > shape_.chunk ? 2 : 1), 128) *
           128;
  }

  int64_t Resident(const Gpu& gpu) const {
    int64_t bytes = kReservedSharedBytes;
    for (size_t i = 0; i < bytes_.size(); ++i) bytes += BytesOf(i);
    const int64_t registers =
        CeilDiv(32 + 16 * project_bands_ * project_sets_ + work_.registers, 8) * 8;
    return std::min(
        {gpu.shared_bytes_per_sm / bytes, 2048 / (registers * shape_.warps), 32 / shape_.warps});
  }

  // Each of `turns` times, a warp multiplies bands of 16 pixels by sets of 32 filters.
  void AddProducts(int64_t warps, int64_t turns, int64_t bands, int64_t sets, int64_t bytes) {
    const int64_t steps = turns * bytes / 32;
    work_.Add(warps, Real(steps * (bands + 2 * sets + 4 * bands * sets)));
    work_.products += warps * steps * 4 * bands * sets;
    work_.shared_cycles += warps * steps * 4 * (bands + 2 * sets);
  }

  void PlanExpansion() {
    input_bytes_ = CeilDiv(m_.expand->c * m_.size, 32) * 32;
    const int64_t bands = CeilDiv(patch_rows_ * pitch_, 16);
    const auto turns = [&](int64_t each) {
      return CeilDiv(CeilDiv(bands, each) * shape_.chunk / 32, shape_.warps);
    };
    for (const int64_t each : {2, 3}) {
      if (turns(each) * (2 * each + 1) < turns(expand_bands_) * (2 * expand_bands_ + 1)) {
        expand_bands_ = each;
      }
    }
    const int64_t count = turns(expand_bands_);
    AddProducts(shape_.warps, count, expand_bands_, 1, input_bytes_);
    work_.Add(shape_.warps,
              Real(count * expand_bands_) * (16 * EpilogueInstructions(*m_.expand) + 30));
    work_.shared_cycles += bands * shape_.chunk / 4;
    work_.registers = 16 * expand_bands_ + 16;
    bytes_[kPatch] = CeilDiv(bands, expand_bands_) * expand_bands_ * 16 * (input_bytes_ + 16);
    bytes_[kExpandWeights] = shape_.chunk * (input_bytes_ + 16);
  }

  void PlanStrips() {
    const Problem& p = *m_.slide;
    const int64_t pairs = CeilDiv(p.filter[2], 2);
    const int64_t taps = Product(p.filter);
    const double epilogue = 4 * EpilogueInstructions(p) + 3;
    const auto tasks = [&](int64_t rows) { return StripBands(rows) * shape_.chunk / 8; };
    const auto instructions = [&](int64_t rows) {
      return Real(CeilDiv(tasks(rows), shape_.warps)) *
             (Real(pairs * (2 * Reach(p, 1, rows) + 3 * rows * p.filter[1]) + 2 * taps + 30) +
              Real(rows) * epilogue);
    };
    for (int64_t rows = 2; rows <= kMostStripRows; ++rows) {
      if (rows_ % rows == 0 && instructions(rows) < instructions(strip_rows_)) strip_rows_ = rows;
    }
    const int64_t rows = strip_rows_;
    work_.Add(std::min(shape_.warps, tasks(rows)), instructions(rows));
    work_.products += tasks(rows) * rows * pairs * p.filter[1];
    work_.shared_cycles += tasks(rows) * (4 * pairs * Reach(p, 1, rows) + taps + 2 * rows);
    work_.registers = std::max(work_.registers, 4 * rows + taps + 8);
  }

  void PlanProjection() {
    const int64_t bands = CeilDiv(rows_ * columns_, 16);
    const int64_t sets = CeilDiv(m_.project->k, 32);
    int64_t least = INT64_MAX;
    for (int64_t across = 1; across <= shape_.warps; across *= 2) {
      const int64_t down = CeilDiv(bands, shape_.warps / across);
      const int64_t cost = down + (2 + 3 * down) * CeilDiv(sets, across);
      if (cost >= least) continue;
      least = cost;
      project_across_ = across;
      project_bands_ = down;
      project_sets_ = CeilDiv(sets, across);
    }
    const int64_t chunk = shape_.chunk * m_.size;
    AddProducts(CeilDiv(bands, project_bands_) * project_across_, 1, project_bands_, project_sets_,
                chunk);
    bytes_[kFiltered] = CeilDiv(bands, project_bands_) * project_bands_ * 16 * (chunk + 16);
    bytes_[kProjectWeights] = project_across_ * project_sets_ * 32 * (chunk + 16);
  }

  const Members& m_;
  Shape shape_;
  int64_t rows_, columns_, patch_rows_, pitch_;
  int64_t plane_slots_;  // Padded so that four planes reach all the banks.
  int64_t input_bytes_ = 32, expand_bands_ = 1, strip_rows_ = 1;
  int64_t project_across_ = 1, project_bands_ = 1, project_sets_ = 0;
  std::array<int64_t, kNames.size()> bytes_{};  // Of one buffer of each part.
  int64_t copied_ = 0;
  Work work_;
};

std::set<int64_t> SidesOf(int64_t outputs) {
  std::set<int64_t> sides;
  for (const int64_t most : {2, 4, 8, 12, 16, 32, 128}) sides.insert(EvenSplit(outputs, most));
  for (const int64_t side : {4, 8, 16}) sides.insert(std::min(side, outputs + outputs % 2));
  return sides;
}

std::optional<Variant> VariantOf(const Problem& p, const Members& m, const Gpu& gpu,
                                 const Shape& shape) {
  if (shape.chunk >= 2 * m.slide->k && shape.chunk > 32) return std::nullopt;
  const int64_t all = CeilDiv(m.slide->k, shape.chunk);
  const double memory_us = MemoryUs(p);
  std::optional<Block> best;
  std::pair<double, int64_t> least;
  for (const int64_t rows : SidesOf(m.outputs[1])) {
    for (const int64_t columns : SidesOf(m.outputs[2])) {
      if (rows * columns > shape.pixels) continue;
      const Block block(m, shape, rows, columns);
      // With no projection to add up, blocks may share the channels out.
      for (int64_t shares = 1; shares <= (m.project != nullptr ? 1 : all);
           shares += 1 + shares / 8) {
        const auto us = block.EstimateUs(gpu, memory_us, CeilDiv(all, shares));
        if (!us || (best && *us >= least.first)) continue;
        best.emplace(block);
        least = {*us, CeilDiv(all, shares)};
      }
    }
  }
  if (!best) return std::nullopt;
  Variant variant = best->VariantWith(p, gpu, least.second);
  variant.estimate_us = least.first;
  return variant;
}

std::vector<Variant> Variants(const Problem& p, const Gpu& gpu, Extents extents) {
  const std::optional<Members> members = MembersOf(p);
  if (!members || extents == Extents::kRunTime) return {};
  return VariantsFrom(kShapes,
                      [&](const Shape& shape) { return VariantOf(p, *members, gpu, shape); });
}

}  // namespace

Family SeparableFamily() {
  Family family{"separable", Family::kMmaSync, Variants, kShapes.size()};
  family.takes_bytes = Family::kIntegers;
  family.scope = Family::kChains;
  return family;
}

}  // namespace tvm_cudnn
