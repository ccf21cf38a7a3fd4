#ifndef TVM_CUDNN_TUNING_DENYLIST_H_
#define TVM_CUDNN_TUNING_DENYLIST_H_

#include <optional>
#include <string>
#include <vector>

#include "tuning/catalog.h"

namespace tvm_cudnn {

/// What keeps a well-formed rule from matching any plan, on any machine.
std::optional<std::string> WhyNeverMatches(const DenyRule& rule);

/// Applies each backend's errata, and then the user's rules.
class Denylist {
 public:
  explicit Denylist(std::vector<DenyRule> rules = {}) : rules_(std::move(rules)) {}

  /// The reason of the first rule that matches. A rule's problem may be the one that was asked for,
  /// or the one that the candidate's backend runs.
  std::optional<std::string> Reason(const Problem& problem, const Candidate& candidate,
                                    const Environment& environment,
                                    bool deterministic = false) const;

  /// False if no rule could match any of the backend's candidates in a timed search, of any
  /// problem.
  bool MayDeny(const Backend& backend, const Environment& environment) const;

 private:
  std::vector<DenyRule> rules_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_DENYLIST_H_
