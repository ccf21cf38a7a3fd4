#ifndef TVM_CUDNN_PLANNING_DENYLIST_H_
#define TVM_CUDNN_PLANNING_DENYLIST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planning/catalog.h"
#include "problem/text_form.h"

namespace tvm_cudnn {

struct VersionRange {
  bool Contains(const Version& version) const { return lowest <= version && version <= highest; }

  Version lowest = {0, 0, 0};
  Version highest = {999, 999, 999};
};

/// Denies the candidates that meet all its conditions.
struct DenyRule {
  std::string reason;
  KeyValues problem;
  VersionRange compute_capability;
  VersionRange cudnn;
  VersionRange cublas;
  std::optional<std::string> plan;
  std::optional<std::string> backend;
  std::optional<std::string> engine;
  Knobs knobs;
  std::optional<bool> tensor_ops;
  std::optional<bool> uneven_padding;
  std::optional<bool> deterministic;  // The setting.
  int64_t min_elements = 0;           // Of the largest tensor that the backend sees.
};

/// Throws a ValueError that says where the text is wrong. `origin` names it.
std::vector<DenyRule> ParseDenyRules(std::string_view text, std::string_view origin);

/// What keeps a well-formed rule from matching any plan, on any machine.
std::optional<std::string> WhyNeverMatches(const DenyRule& rule);

/// A rule in JSON that denies this plan for this problem, on this kind of GPU and this cuDNN.
std::string RuleToPaste(const Problem& problem, const Environment& environment,
                        const std::string& plan, const std::string& reason);

class Denylist {
 public:
  /// The built-in rules and these.
  explicit Denylist(const std::vector<DenyRule>& rules = {});

  /// The reason of the first rule that matches. A rule's problem may be the one that was asked for,
  /// or the one that the candidate's backend runs.
  std::optional<std::string> Reason(const Problem& problem, const Candidate& candidate,
                                    const Environment& environment,
                                    bool deterministic = false) const;

  /// False if no rule could match any of the backend's candidates in a timed search, of any
  /// problem.
  bool MayDeny(const std::string& backend, const Environment& environment) const;

 private:
  std::vector<DenyRule> rules_;
  size_t built_in_;  // How many of them, at the front.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLANNING_DENYLIST_H_
