#ifndef TVM_CUDNN_PLAN_BACKEND_H_
#define TVM_CUDNN_PLAN_BACKEND_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/deny_rule.h"
#include "problem/tensor.h"
#include "settings/plan_id.h"
#include "settings/settings.h"

namespace tvm_cudnn {

using Stream = void*;

/// Part of every stored key, so raising it would lose every store. See Backend::version.
inline constexpr int kKernelsVersion = 1;

/// The version that each backend had in entries that name none.
inline constexpr const char* kFirstBackendVersion = "1";

/// A CUDA grid's limit on its second and third axes, where libraries put the batch.
inline constexpr int64_t kMostImages = 65535;

/// A way to run one problem. Any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual int64_t workspace_bytes() const = 0;

  /// Enqueues the work, and neither allocates nor waits.
  virtual void Run(const Operands& operands, void* workspace, Stream stream) const = 0;

  /// For a problem whose filter is prepared: what Prepare makes of the filter, once. Run then takes
  /// it as `operands.prepared`, beside the filter itself.
  virtual int64_t prepared_bytes() const { return 0; }
  virtual void Prepare(const Operands& /*filters*/, void* /*prepared*/, Stream /*stream*/) const {}

  /// Whether Run takes this operand as a slice of a wider tensor, whose SliceGap is in
  /// `operands.gaps`. The answer is the same for the residual and the output. A chain takes
  /// none.
  virtual bool TakesSlice(Role /*role*/) const { return false; }

  /// Text for the store that spares the next Build a compilation. Usually empty.
  virtual std::string Compiled() const { return {}; }
};

/// What the filters and the verifier need to know of an engine.
struct Traits {
  bool closed_source = false;  // Its handling of special values is trusted only once it is seen.
  bool tensor_ops = false;
  bool transform = false;  // Winograd or FFT, whose errors spread over a tile.
  bool winograd_nonfused = false;
  bool nondeterministic = false;
  bool down_converts = false;
  bool reduced_reduction = false;
  bool runtime_compiled = false;
  bool is_reference = false;
  bool is_composed = false;   // Of other problems' plans, each of which has passed every check.
  bool starts_early = false;  // While the kernel before it still runs.
};

struct Offer {
  PlanId id;
  Traits traits;
  std::string failure = {};  // Set if listing it showed that it cannot run.
  std::optional<double> estimate_us = std::nullopt;
};

/// A choice without timing begins with the favourites: plans that are known to beat what the
/// libraries' heuristics put first. The fallback tier is listed only when nothing else works.
enum class Tier { kFavourite, kHeuristic, kFallback };

struct Query {
  Tier tier = Tier::kHeuristic;
  HeuristicMode mode = HeuristicMode::kA;
  bool tensor_ops = true;  // Whether the filters would let tensor cores through.
  bool may_time = false;   // Whether the backend may run its engines to rank them.
  int64_t workspace_limit = 0;
  bool any_size = false;  // Asks for no plan that would be compiled for this size alone.
  bool unfused = false;   // Whether a rewrite has taken the problem's epilogue away.
  std::optional<int> enough = std::nullopt;  // Asks a backend that is slow to list for fewer.
  const Problem* rewritten_from = nullptr;   // If a rewrite has changed more than the batch.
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

  /// What stands for a plan of the same layer at another size, if anything, without a compilation
  /// for this one.
  virtual std::optional<PlanId> ForAnySize(const Problem& /*problem*/, const PlanId& id) const {
    return id;
  }

  /// Several threads may build at once. `compiled` is from Plan::Compiled, or empty.
  virtual std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                                      const std::string& compiled) const = 0;

  /// Why the loaded library's version, or a setting that depends on it, rules out such an engine.
  virtual std::optional<std::string> Restriction(const Problem& /*problem*/,
                                                 const Traits& /*traits*/,
                                                 const Settings& /*settings*/,
                                                 const Environment& /*environment*/) const {
    return std::nullopt;
  }

  /// The engines that are known to be wrong.
  virtual const std::vector<DenyRule>& errata() const {
    static const auto* const none = new std::vector<DenyRule>;
    return *none;
  }

  /// Where its plans for a depthwise problem stand in the untuned order: the lowest come first.
  /// `inner` is what the rewrites made of the problem.
  virtual int DepthwiseRank(const Problem& /*problem*/, const Problem& /*inner*/) const {
    return 0;
  }

  /// If not, it is never asked for that tier.
  virtual bool HasFavourites() const { return false; }

  /// If not, it is never asked about a chain, a prologue or statistics.
  virtual bool TakesComposites() const { return false; }

  virtual bool IsSlowToList() const { return false; }

  /// The plans, best first, that the `algo` of a tvm.contrib.cudnn call names.
  virtual std::vector<PlanId> PlansOfAlgorithm(int /*algo*/) const { return {}; }
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_BACKEND_H_
