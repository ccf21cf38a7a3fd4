#ifndef TVM_CUDNN_SETTINGS_PLAN_ID_H_
#define TVM_CUDNN_SETTINGS_PLAN_ID_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tvm_cudnn {

/// The backend that runs a chain, a prologue or statistics as separate plans.
inline constexpr std::string_view kMembers = "members";

inline constexpr std::array<std::string_view, 6> kBackendNames = {"classic", "gemm",   "graph",
                                                                  "kernels", kMembers, "reference"};

/// Every name that a release has used, since rules and stores outlive releases.
inline constexpr std::array kKernelNames = {
    "pair",    "separable",        "dense", "direct",         "few_inputs", "few_outputs",
    "grouped", "grouped_gradient", "tiled", "tiled_gradient", "tiled_mma"};
inline constexpr std::array<std::string_view, 9> kRewriteNames = {
    "as_forward",  "channels_first", "channels_last", "flatten_windows", "fold_patches",
    "overlap_add", "pad_channels",   "split_batch",   "unfuse"};

/// The name in its own case. Throws ValueError for an unknown one.
std::string ParseBackendName(std::string_view text);

/// Whether an id of that backend could name this, on any machine.
bool HasEngine(std::string_view backend, const std::string& engine);
bool MayHaveKnob(std::string_view backend, std::string_view knob);

using Knobs = std::map<std::string, int64_t>;

/// All it takes to build a plan again: "unfuse/graph:56:k2=1,k14=3".
struct PlanId {
  /// Throws ValueError.
  static PlanId Parse(std::string_view text);
  std::string ToString() const;

  std::string backend;
  std::string engine;
  Knobs knobs = {};
  std::vector<std::string> rewrites = {};  // Outermost first.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SETTINGS_PLAN_ID_H_
