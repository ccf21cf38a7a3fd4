#ifndef TVM_CUDNN_TUNING_CATALOG_H_
#define TVM_CUDNN_TUNING_CATALOG_H_

#include <memory>
#include <string>
#include <vector>

#include "plan/platform.h"

namespace tvm_cudnn {

struct Candidate {
  PlanId id;
  Problem inner;  // What the backend runs, after the rewrites.
  Traits traits;
  const Backend* backend;
  std::optional<double> estimate_us = std::nullopt;
};

/// A candidate on its way through the tuner.
struct Trial {
  CandidateReport report;
  std::optional<Candidate> candidate = std::nullopt;  // Unset until a bare id has been resolved.
  std::string compiled = {};
  std::shared_ptr<const Plan> plan = nullptr;
  double host_us = 0;    // Of a call, once it has been timed.
  bool settled = false;  // It has a time, or no chance, and is not screened again.
  bool defends = false;  // It led an earlier search, so it is built and timed first.
  bool waits = false;    // It is built only if the first plans' times leave it a chance.
};

enum class Routes { kAll, kDirect, kRewritten };

/// Lists and builds the plans of one problem, across the backends and rewrites of a platform.
class Catalog {
 public:
  Catalog(const Platform& platform, const Problem& problem)
      : platform_(platform), problem_(problem) {}

  /// What one backend offers. Its refusals come back as trials that have failed already.
  std::vector<Trial> List(const Backend& backend, const Query& query, Routes routes) const;

  /// Throws RuntimeError if the id names nothing that applies.
  Candidate Resolve(const PlanId& id) const;

  /// The id of the plan that stands for a released one. An id that means nothing stays as it is.
  std::string Successor(const std::string& id) const;

  /// See Backend::ForAnySize.
  std::optional<std::string> ForAnySize(const std::string& id) const;

  std::shared_ptr<const Plan> Build(const PlanId& id, const std::string& compiled) const;

 private:
  /// The problem, and what each rewrite in turn makes of it.
  std::vector<Problem> Stages(const PlanId& id) const;

  template <typename Ask>
  std::optional<std::string> StandIn(const std::string& id, const Ask& ask) const;

  const Platform& platform_;
  const Problem& problem_;
};

/// Whether the platform's order of backends and rewrites is a poor one for this problem.
bool NeedsSorting(const Problem& problem);

/// Applies the exceptions to that order, for choosing without timing.
void SortUntuned(const Problem& problem, std::vector<Trial>& trials);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_CATALOG_H_
