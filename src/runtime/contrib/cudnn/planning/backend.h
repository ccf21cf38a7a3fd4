#ifndef TVM_CUDNN_PLANNING_BACKEND_H_
#define TVM_CUDNN_PLANNING_BACKEND_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planning/plan_id.h"
#include "planning/settings.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

using Stream = void*;

/// Part of every stored key, so raising it would lose every store. See Backend::version.
inline constexpr int kKernelsVersion = 1;

/// The version that each backend had in entries that name none.
inline constexpr const char* kFirstBackendVersion = "1";

/// Past this batch, a CUDA grid's limit, cuDNN is left with its slowest kernels.
inline constexpr int64_t kMostImages = 65535;

/// A way to run one problem. Any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual int64_t workspace_bytes() const = 0;

  /// Enqueues the work, and neither allocates nor waits.
  virtual void Run(const Operands& operands, void* workspace, Stream stream) const = 0;

  /// Text for the store that spares the next Build a compilation. Usually empty.
  virtual std::string Compiled() const { return {}; }
};

/// What the filters and the verifier need to know of an engine.
struct Traits {
  bool cudnn = false;
  bool tensor_ops = false;
  bool transform = false;  // Winograd or FFT, whose errors spread over a tile.
  bool winograd_nonfused = false;
  bool nondeterministic = false;
  bool down_converts = false;
  bool reduced_reduction = false;
  bool runtime_compiled = false;
  bool is_reference = false;
};

struct Offer {
  PlanId id;
  Traits traits;
  std::string failure = {};  // Set if listing it showed that it cannot run.
};

/// The fallback tier is listed only when nothing in the first one works.
enum class Tier { kHeuristic, kFallback };

struct Query {
  Tier tier = Tier::kHeuristic;
  HeuristicMode mode = HeuristicMode::kA;
  bool tensor_ops = true;  // Whether the filters would let tensor cores through.
  bool may_time = false;   // Whether the backend may run its engines to rank them.
  int64_t workspace_limit = 0;
  bool unfused = false;  // Whether a rewrite has taken the problem's epilogue away.
  std::optional<int> enough = std::nullopt;  // A backend may stop after this many offers.
};

/// Lists candidates and builds them; it decides nothing. Its problems have plain operands.
/// Failures are thrown as RuntimeError.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string name() const = 0;

  /// Changes when its plans do, which makes them race again. A library's own version is in the key.
  virtual std::string version() const { return kFirstBackendVersion; }

  /// Why the backend has nothing for this problem. The other methods assume that it has.
  virtual std::optional<std::string> Refusal(const Problem& problem) const = 0;

  /// The most promising first.
  virtual std::vector<Offer> List(const Problem& problem, const Query& query) const = 0;

  /// The traits of a plan that is known only by its id.
  virtual Traits Inspect(const Problem& problem, const PlanId& id) const = 0;

  /// What stands for a released id: itself, unless its engine or variant is gone.
  virtual PlanId Successor(const Problem& /*problem*/, const PlanId& id) const { return id; }

  /// Several threads may build at once. `compiled` is from Plan::Compiled, or empty.
  virtual std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                                      const std::string& compiled) const = 0;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLANNING_BACKEND_H_
