#include "problem/chain.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "kernels/families/cost.h"
#include "kernels/families/family.h"
#include "kernels/families/grouped.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostProjectionSums = 96;  // For each thread.
constexpr int64_t kMostUnrolledProducts = 1400;
constexpr int64_t kMostRegisters = 232;

struct Shape {
  int64_t warps;
  int64_t chunk;   // Of the wide channels.
  int64_t pixels;  // In a tile, at most.
};

constexpr std::array<Shape, 10> kShapes = {{{8, 32, 256},
                                            {8, 64, 256},
                                            {8, 32, 128},
                                            {8, 64, 128},
                                            {4, 32, 128},
                                            {4, 32, 64},
                                            {8, 64, 64},
                                            {8, 128, 64},
                                            {4, 64, 32},
                                            {8, 128, 32}}};

// Those of a problem that the kernel has, and null for the others.
struct Members {
  const Problem* expand = nullptr;
  const Problem* slide = nullptr;
  const Problem* project = nullptr;
  int64_t middle = 0;  // The wide channels.
  int64_t size = 0;    // Of an element.
  int64_t piece = 16;  // The bytes that every row's start is a multiple of.
  Dims outputs = {};   // Images, rows and columns.
};

bool IsPointwise(const Problem& p) {
  return p.groups == 1 && Product(p.filter) * Product(p.stride) == 1 && p.OutputSize() == p.size;
}

bool IsSliding(const Problem& p) {
  return p.IsDepthwise() && p.k == p.c && IsPlanar(p) && Product(p.filter) <= kMostTaps &&
         !HasStep(p, StepKind::kResidual);
}

std::optional<Members> MembersOf(const Problem& p) {
  Members m;
  size_t next = 0;
  const auto take = [&](bool (*is_kind)(const Problem&)) -> const Problem* {
    if (next == MemberCount(p)) return nullptr;
    const Problem& member = MemberOf(p, next);
    const bool reads_inside =
        member.residual_from != 0 && static_cast<size_t>(member.residual_from) <= next;
    if (!is_kind(member) || !member.prologue.empty() || member.x_from != 1 || reads_inside ||
        member.dtype == DType::kFloat8 || SizeOf(member.dtype) != SizeOf(p.dtype) ||
        member.k % 8 != 0 ||
        (member.statistics != Statistics::kNone && (&member != &p || !IsSliding(p))) ||
        member.n * Product(member.size) > INT32_MAX / 2) {
      return nullptr;
    }
    ++next;
    m.piece = std::gcd(m.piece, member.c * SizeOf(member.dtype));
    return &member;
  };
  m.expand = take(IsPointwise);
  m.slide = take(IsSliding);
  m.project = take(IsPointwise);
  const auto is_stored = [&](const Problem& member) {
    return member.is_output && m.slide != nullptr;
  };
  if (next != MemberCount(p) || (next == 1 && m.slide == nullptr) || !IsComposite(p) ||
      m.piece < 4 || std::any_of(p.earlier.begin(), p.earlier.end(), is_stored) ||
      MemberOf(p, 0).pad_value != 0) {
    return std::nullopt;
  }
  m.middle = m.slide != nullptr ? m.slide->k : m.expand->k;
  m.size = SizeOf(p.dtype);
  const Dims size = p.OutputSize();
  m.outputs = m.slide != nullptr ? Dims{p.n, size[1], size[2]} : Dims{1, 1, p.n * Product(size)};
  return m;
}

// What a block does for one chunk. Counts of instructions are for all its warps together.
struct Work {
  void Add(double warps, double instructions) {
    issued += warps * instructions;
    longest += instructions;
  }

  double issued = 0;
  double longest = 0;  // One warp's share.
  double products = 0;
  double shared_cycles = 0;
  int64_t registers = 0;  // Beside the projection's sums.
};

double Real(int64_t count) { return static_cast<double>(count); }

// For each output.
double EpilogueInstructions(const Problem& p) {
  double count = SizeOf(p.out_dtype) == 1 ? 3 : 1;
  for (const Step& step : p.epilogue) {
    count += step.kind == StepKind::kGelu                  ? 13
             : InfoOf(step.kind).shape == StepInfo::kCurve ? 7
                                                           : 1.5;
  }
  return count + (p.statistics != Statistics::kNone ? 3 : 0);
}

// Each of `turns` times, a warp multiplies bands of 16 pixels by sets of 32 filters.
void AddProducts(Work& work, int64_t warps, int64_t turns, int64_t bands, int64_t sets,
                 int64_t bytes) {
  const double steps = Real(turns * bytes / 32);
  work.Add(Real(warps), steps * Real(bands + 2 * sets + 4 * bands * sets));
  work.products += Real(warps) * steps * Real(4 * bands * sets);
  work.shared_cycles += Real(warps) * steps * Real(4 * (bands + 2 * sets));
}

class Block {
 public:
  Block(const Members& m, const Shape& shape, int64_t rows, int64_t columns)
      : m_(m), shape_(shape), rows_(rows), columns_(columns) {
    patch_rows_ = m.slide != nullptr ? Reach(*m.slide, 1, rows) : 1;
    patch_columns_ = m.slide != nullptr ? Reach(*m.slide, 2, columns) : columns;
    if (m.expand != nullptr) PlanExpansion();
    if (m.slide != nullptr) PlanWindows();
    if (m.project != nullptr) PlanProjection();
    const auto [pixels, chunk] = std::pair(patch_rows_ * patch_columns_, shape.chunk * m.size);
    const int64_t input = m.expand != nullptr ? 1 : 0;
    const int64_t slides = m.slide != nullptr ? 1 : 0;
    const int64_t moments =
        slides > 0 && m.slide->statistics != Statistics::kNone ? windows_ * shape.chunk * 12 : 0;
    parts_ = {
        input * CeilDiv(pixels, 16 * expand_bands_) * 16 * expand_bands_ * (input_bytes_ + 16),
        slides * (pixels | 1) * chunk,
        moments + CeilDiv(rows * columns, 16 * project_bands_) * 16 * project_bands_ *
                      (chunk + 16) * (m.project != nullptr ? 1 : 0),
        input * shape.chunk * (input_bytes_ + 16),
        slides * chunk * (slides > 0 ? Product(m.slide->filter) : 0),
        project_across_ * project_sets_ * 32 * (chunk + 16)};
    const double copied = Real(parts_[3] + parts_[4] + parts_[5] + (1 - input) * parts_[1]);
    work_.Add(Real(shape.warps), 30 + copied / Real(m.piece * shape.warps * 32) * 14);
    work_.shared_cycles += copied / 64;
    copied_ = copied;
  }

  /// With `chunks` for each block. Nothing if it does not fit.
  std::optional<double> EstimateUs(const Gpu& gpu, double memory_us, int64_t chunks) const {
    const int64_t resident = Resident(gpu);
    if (resident == 0 || 16 * project_bands_ * project_sets_ > kMostProjectionSums)
      return std::nullopt;
    const int64_t load = CeilDiv(Blocks(chunks), gpu.sm_count);
    const double busy = std::hypot(
        work_.issued / 3.4, std::hypot(1.54 * work_.products, work_.shared_cycles), copied_ / 45);
    const double alone = 2.2 * work_.longest + 350;
    const double edge_busy =
        Real(parts_[0]) / 25 + Real(shape_.warps * project_bands_ * project_sets_) * 25;
    const double cycles = std::hypot(Real(load) * (Real(chunks) * busy + edge_busy),
                                     Real(CeilDiv(load, resident)) * (Real(chunks) * alone + 2500));
    return 1.5 + std::hypot(cycles / 1750, memory_us);
  }

  Variant VariantWith(const Problem& p, const Gpu& gpu, int64_t chunks) const {
    Constants constants = {
        {"kExpands", m_.expand != nullptr},
        {"kSlides", m_.slide != nullptr},
        {"kProjects", m_.project != nullptr},
        {"kChunk", shape_.chunk},
        {"kBlockChunks", chunks},
        {"kPiece", m_.piece},
        {"kPixels", m_.outputs[2]},
        {"kTileRows", rows_},
        {"kTileColumns", columns_},
        {"kPatchRows", patch_rows_},
        {"kPatchColumns", patch_columns_},
        {"kInputBytes", input_bytes_},
        {"kExpandBands", expand_bands_},
        {"kRows", window_[0]},
        {"kColumns", window_[1]},
        {"kInputRows", m_.slide != nullptr ? Reach(*m_.slide, 1, window_[0]) : 1},
        {"kInputColumns", m_.slide != nullptr ? Reach(*m_.slide, 2, window_[1]) : 1},
        {"kProjectBands", project_bands_},
        {"kProjectSets", std::max<int64_t>(project_sets_, 1)},
        {"kProjectAcross", project_across_}};
    int64_t offset = 0;
    for (size_t i = 0; i < parts_.size(); ++i) {
      constants.insert({{Concat("k", kParts.at(i), "At"), offset},
                        {Concat("k", kParts.at(i), "Bytes"), parts_.at(i)}});
      offset += BytesOf(i);
    }
    const Variant variant{
        {{"warps", shape_.warps}, {"chunk", shape_.chunk}, {"rows", rows_}, {"columns", columns_}},
        {{"Chain", constants, shape_.warps * 32, Blocks(chunks), offset,
          std::min(Resident(gpu), CeilDiv(Blocks(chunks), gpu.sm_count))}}};
    return p.statistics == Statistics::kNone ? variant : WithMergedMoments(p, Tiles(), variant);
  }

 private:
  static constexpr std::array kParts = {"Patch",         "Expanded",      "Filtered",
                                        "ExpandWeights", "WindowWeights", "ProjectWeights"};

  int64_t Tiles() const { return CeilDiv(m_.outputs[1], rows_) * CeilDiv(m_.outputs[2], columns_); }
  int64_t Blocks(int64_t chunks) const {
    return m_.outputs[0] * Tiles() * CeilDiv(m_.middle, chunks * shape_.chunk);
  }

  // What is copied while the chunk before is in use has two buffers.
  int64_t BytesOf(size_t part) const {
    const bool is_copied = part > 2 || (part == 1 && m_.expand == nullptr);
    return CeilDiv(parts_.at(part) * (is_copied && m_.middle > shape_.chunk ? 2 : 1), 128) * 128;
  }

  int64_t Resident(const Gpu& gpu) const {
    int64_t bytes = kReservedSharedBytes;
    for (size_t i = 0; i < parts_.size(); ++i) bytes += BytesOf(i);
    const int64_t registers =
        CeilDiv(32 + 16 * project_bands_ * project_sets_ + work_.registers, 8) * 8;
    if (registers > kMostRegisters) return 0;
    return std::min(
        {gpu.shared_bytes_per_sm / bytes, 2048 / (registers * shape_.warps), 32 / shape_.warps});
  }

  void PlanExpansion() {
    input_bytes_ = CeilDiv(m_.expand->c * m_.size, 32) * 32;
    const int64_t bands = CeilDiv(patch_rows_ * patch_columns_, 16);
    const auto turns = [&](int64_t each) {
      return CeilDiv(CeilDiv(bands, each) * shape_.chunk / 32, shape_.warps);
    };
    for (const int64_t each : {2, 3}) {
      if (turns(each) * (2 * each + 1) < turns(expand_bands_) * (2 * expand_bands_ + 1))
        expand_bands_ = each;
    }
    const int64_t count = turns(expand_bands_);
    AddProducts(work_, shape_.warps, count, expand_bands_, 1, input_bytes_);
    work_.Add(Real(shape_.warps),
              Real(count * expand_bands_) * (16 * EpilogueInstructions(*m_.expand) + 30));
    work_.shared_cycles += Real(bands * shape_.chunk / 4);
    work_.registers = 24 * expand_bands_ + 8;
  }

  // Each thread has a window of the tile, for two channels.
  void PlanWindows() {
    const Problem& p = *m_.slide;
    const int64_t taps = Product(p.filter);
    const double each = 2 * (Real(taps) + EpilogueInstructions(p));
    const auto inputs = [&](int64_t rows, int64_t columns) {
      return Reach(p, 1, rows) * Reach(p, 2, columns);
    };
    const auto instructions = [&](int64_t rows, int64_t columns) {
      const int64_t turns =
          CeilDiv(rows_ / rows * columns_ / columns * shape_.chunk / 2, shape_.warps * 32);
      return Real(turns) *
             (Real(rows * columns) * each + Real(3 * inputs(rows, columns) + 4 * taps + 40));
    };
    const auto registers = [&](int64_t rows, int64_t columns) {
      return 2 *
             (rows * columns + std::min(rows, p.filter[1]) * p.filter[2] + Reach(p, 2, columns));
    };
    for (int64_t rows = 1; rows <= 8; ++rows) {
      for (int64_t columns = 1; rows_ % rows == 0 && columns <= 8; ++columns) {
        if (columns_ % columns == 0 && registers(rows, columns) <= 80 &&
            2 * rows * columns * taps <= kMostUnrolledProducts &&
            instructions(rows, columns) < instructions(window_[0], window_[1])) {
          window_ = {rows, columns};
        }
      }
    }
    const auto [rows, columns] = window_;
    windows_ = rows_ / rows * columns_ / columns;
    work_.Add(Real(std::min(shape_.warps, CeilDiv(windows_ * shape_.chunk, 64))),
              instructions(rows, columns));
    work_.shared_cycles += Real(windows_ * (inputs(rows, columns) + 2 * taps + rows * columns) *
                                std::max<int64_t>(shape_.chunk, 48)) /
                           64;
    work_.registers = std::max(work_.registers, registers(rows, columns));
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
    AddProducts(work_, CeilDiv(bands, project_bands_) * project_across_, 1, project_bands_,
                project_sets_, shape_.chunk * m_.size);
  }

  const Members& m_;
  Shape shape_;
  int64_t rows_, columns_, patch_rows_, patch_columns_;
  int64_t input_bytes_ = 32, expand_bands_ = 1;
  std::array<int64_t, 2> window_ = {1, 1};
  int64_t windows_ = 1;
  int64_t project_across_ = 1, project_bands_ = 1, project_sets_ = 0;
  std::array<int64_t, kParts.size()> parts_{};  // The bytes of one buffer of each.
  double copied_ = 0;
  Work work_;
};

std::set<int64_t> SidesOf(int64_t outputs) {
  std::set<int64_t> sides;
  for (const int64_t most : {2, 4, 6, 8, 12, 16, 32}) sides.insert(EvenSplit(outputs, most));
  for (const int64_t side : {4, 8, 16}) sides.insert(std::min(side, outputs));
  return sides;
}

std::optional<Variant> VariantOf(const Problem& p, const Members& m, const Gpu& gpu,
                                 const Shape& shape) {
  if (shape.chunk >= 2 * m.middle && shape.chunk > 32) return std::nullopt;
  const std::set<int64_t> widths = m.slide != nullptr
                                       ? SidesOf(m.outputs[2])
                                       : std::set<int64_t>{shape.pixels, shape.pixels / 4 * 3};
  const int64_t all = CeilDiv(m.middle, shape.chunk);
  const double memory_us = MemoryUs(p);
  std::optional<Block> best;
  std::pair<double, int64_t> least;
  for (const int64_t rows : SidesOf(m.outputs[1])) {
    for (const int64_t columns : widths) {
      if (rows * columns > shape.pixels) continue;
      const Block block(m, shape, rows, columns);
      // With no projection to add up, blocks may share the channels out.
      for (int64_t shares = 1; shares <= (m.project != nullptr ? 1 : all); ++shares) {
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

std::vector<Variant> Variants(const Problem& p, const Gpu& gpu, Extents /*extents*/) {
  const std::optional<Members> members = MembersOf(p);
  if (!members) return {};
  return VariantsFrom(kShapes,
                      [&](const Shape& shape) { return VariantOf(p, *members, gpu, shape); });
}

}  // namespace

Family ChainFamily() {
  Family family{"chain", Family::kMmaSync, Variants, kShapes.size()};
  family.takes_bytes = true;
  family.scope = Family::kChains;
  return family;
}

}  // namespace tvm_cudnn
