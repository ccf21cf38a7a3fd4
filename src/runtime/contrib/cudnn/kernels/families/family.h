#ifndef TVM_CUDNN_KERNELS_FAMILIES_FAMILY_H_
#define TVM_CUDNN_KERNELS_FAMILIES_FAMILY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "problem/tensor.h"
#include "settings/plan_id.h"
#include "support/ceil_div.h"
#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

/// An operand as TMA sees it, innermost axis first.
struct TensorMapSpec {
  /// For a slice whose pixels are this many elements further apart.
  TensorMapSpec WithGap(int64_t gap) const;

  Role role;
  Dims dims;
  Dims byte_strides;  // From the second axis on.
  Dims box;           // With a bounding box: channels and pixels.
  // To copy pixels in sequence: the bounding box's distance from each edge, and the step.
  Dims lower = {};
  Dims upper = {};
  Dims steps = {};
  int64_t element_bytes = 2;  // Four is float32, which it rounds to TF32.
  size_t member = 0;
};

inline constexpr size_t kMostTensorMaps = 3;
inline constexpr size_t kMostFusedMembers = 3;

using Constants = std::map<std::string, int64_t>;

/// A call of `kernel<Config>::Run(addresses, those of earlier members..., maps...)`.
struct Launch {
  std::string kernel;
  Constants constants;  // What its Config holds beyond the problem.
  int64_t threads = 0;
  int64_t blocks = 0;
  int64_t shared_bytes = 0;
  int64_t blocks_per_sm = 0;  // If set, this many must fit, which caps the registers.
  /// If set, blocks loop over the work, and a multiple of this many are launched, as many as fit.
  int64_t persistent_multiple = 0;
  std::vector<TensorMapSpec> maps = {};
};

/// One way to run a problem.
struct Variant {
  Knobs knobs;
  std::vector<Launch> launches;
  int64_t workspace_bytes = 0;
  size_t tile = 0;                                   // Its row in the family's table of tiles.
  std::optional<double> estimate_us = std::nullopt;  // If the family has a model of its cost.
  int64_t packed_bytes = 0;  // If set, the first launch does nothing but pack the filter.
  /// If set, what the kernels see: a problem with the same operands and sums, in another shape.
  std::optional<Problem> reshaped = std::nullopt;
};

/// All that a family may know of the GPU.
struct Gpu {
  static Gpu Of(const Environment& environment);

  Version compute_capability;
  int64_t sm_count;
  int64_t shared_bytes_per_sm;  // Of which the driver takes kReservedSharedBytes for each block.
};

inline constexpr int64_t kReservedSharedBytes = 1024;

/// What every GPU from compute capability 8.0 on gives a block.
inline constexpr int64_t kPortableSharedBytes = 99 * 1024;

/// Whether the batch and the spatial extents are constants of a kernel. If not, a variant's source
/// is the same for every size of a layer, and it has the knob kAnySize.
enum class Extents { kFixed, kRunTime };

inline constexpr const char* kAnySize = "any_size";

/// Kernels that are compiled for each layer.
struct Family {
  enum Instruction { kFma, kMmaSync, kWgmma };

  bool RunsOn(const Version& capability) const {
    return instruction == kWgmma ? capability == Version{9, 0, 0} : capability[0] >= 8;
  }

  std::string name;
  Instruction instruction;
  /// The most promising first, unless they have estimates. None if the problem, which has rank 3,
  /// is not of its class.
  std::vector<Variant> (*variants)(const Problem& problem, const Gpu& gpu, Extents extents);
  size_t tiles;  // The rows of its table.
  std::string source = "#include \"kernels/families/" + name + ".cuh\"\n";
  /// Whether a tensor-core family takes both layouts and every type as they come, and needs no
  /// rewrite.
  bool general = false;
  std::vector<Pass> passes = {Pass::kForward};
  /// Whether it gives `Finish` a SliceOffset, and reads an input that has a map through that alone.
  bool takes_slices = false;
  /// Of the 8-bit types, with any `pad_value`.
  enum Bytes { kNoBytes, kIntegers, kIntegersAndFloat8 } takes_bytes = kNoBytes;
  /// What it takes of prologues, statistics and chains.
  enum Scope { kPlain, kOneMember, kChains } scope = kPlain;
};

const std::vector<Family>& Families();

/// The most promising first. Empty if the family does not serve the problem on that GPU.
std::vector<Variant> VariantsOf(const Family& family, const Problem& problem, const Gpu& gpu,
                                Extents extents = Extents::kFixed);

Family SeparableFamily();
Family PairFamily();
Family DenseFamily();
Family TiledFamily();
Family TiledMmaFamily();
Family TiledGradientFamily();
Family GroupedFamily();
Family GroupedGradientFamily();
Family FewInputsFamily();
Family FewOutputsFamily();

/// For a filter's gradient, whose launch leaves this many parts in the workspace: adds the launch
/// that sums them.
Variant WithAddedParts(const Problem& problem, int64_t parts, Variant variant);

inline constexpr int64_t kMomentsBytes = 12;

/// The same for statistics, with this many parts for each sample.
Variant WithMergedMoments(const Problem& problem, int64_t parts, Variant variant);

/// `variant_of(row)` for each row of a table of tiles, where that gives one.
template <typename Table, typename VariantOf>
std::vector<Variant> VariantsFrom(const Table& table, const VariantOf& variant_of) {
  std::vector<Variant> variants;
  for (size_t row = 0; row < table.size(); ++row) {
    if (std::optional<Variant> variant = variant_of(table[row])) {
      variants.emplace_back(*std::move(variant)).tile = row;
    }
  }
  return variants;
}

/// Whether a problem of rank 3 has no depth.
inline bool IsPlanar(const Problem& p) { return p.size[0] + p.pad_before[0] + p.pad_after[0] == 1; }

inline bool IsPointwise(const Problem& p) {
  return p.groups == 1 && Product(p.filter) * Product(p.stride) == 1 && p.OutputSize() == p.size;
}

/// Whether each member reads the result before and nothing else from within, only the first has a
/// prologue, and each has a multiple of this many filters. Their types must be of one size, and x's
/// padding zeros.
bool IsStraight(const Problem& chain, int64_t filters);

/// How far `outputs` neighbouring outputs reach along an axis of x.
inline int64_t Reach(const Problem& p, size_t axis, int64_t outputs) {
  return (outputs - 1) * p.stride[axis] + FilterReach(p, axis);
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_FAMILIES_FAMILY_H_
