#ifndef TVM_CUDNN_PLAN_DENY_RULE_H_
#define TVM_CUDNN_PLAN_DENY_RULE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/text_form.h"
#include "settings/plan_id.h"
#include "tvm_cudnn/report.h"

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

/// A rule in JSON that denies this plan for this problem, on this kind of GPU and this cuDNN.
std::string RuleToPaste(const Problem& problem, const Environment& environment,
                        const std::string& plan, const std::string& reason);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_DENY_RULE_H_
