#include "tuning/denylist.h"

#include <algorithm>

#include "problem/fields.h"
#include "problem/tensor.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn {
namespace {

// A field matches if giving it the rule's value changes nothing.
bool HasFields(const Problem& problem, const KeyValues& values) {
  return std::all_of(values.begin(), values.end(), [&](const auto& item) {
    const Field& field = FindField(item.first);
    if (field.LacksOperand(problem)) return false;
    Problem changed = problem;
    try {
      field.read(changed, item.second);
    } catch (const ValueError&) {
      return false;  // The rule is for another rank.
    }
    return field.write(changed) == field.write(problem);
  });
}

bool AppliesTo(const DenyRule& rule, const std::string& backend, const Environment& environment,
               bool deterministic) {
  return rule.backend.value_or(backend) == backend &&
         rule.deterministic.value_or(deterministic) == deterministic &&
         rule.compute_capability.Contains(environment.compute_capability) &&
         rule.cudnn.Contains(environment.cudnn) && rule.cublas.Contains(environment.cublas);
}

bool NamesEngine(const DenyRule& rule, const Candidate& candidate) {
  const PlanId& id = candidate.id;
  const bool uneven = candidate.inner.pad_before != candidate.inner.pad_after;
  return (!rule.plan || rule.plan == id.ToString()) && (!rule.engine || rule.engine == id.engine) &&
         (!rule.tensor_ops || rule.tensor_ops == candidate.traits.tensor_ops) &&
         rule.uneven_padding.value_or(uneven) == uneven &&
         std::includes(id.knobs.begin(), id.knobs.end(), rule.knobs.begin(), rule.knobs.end());
}

}  // namespace

std::optional<std::string> Denylist::Reason(const Problem& problem, const Candidate& candidate,
                                            const Environment& environment,
                                            bool deterministic) const {
  const auto matches = [&](const DenyRule& rule, bool as_asked) {
    return AppliesTo(rule, candidate.id.backend, environment, deterministic) &&
           NamesEngine(rule, candidate) && LargestOperand(candidate.inner) >= rule.min_elements &&
           ((as_asked && HasFields(problem, rule.problem)) ||
            HasFields(candidate.inner, rule.problem));
  };
  for (const DenyRule& rule : candidate.backend->errata()) {
    // An erratum is about one engine, and another pass may give its number to another.
    if (matches(rule, candidate.inner.pass == problem.pass)) return rule.reason;
  }
  for (const DenyRule& rule : rules_) {
    if (matches(rule, true)) return rule.reason;
  }
  return std::nullopt;
}

bool Denylist::MayDeny(const Backend& backend, const Environment& environment) const {
  const auto applies = [&](const DenyRule& rule) {
    return AppliesTo(rule, backend.name(), environment, false);
  };
  return std::any_of(backend.errata().begin(), backend.errata().end(), applies) ||
         std::any_of(rules_.begin(), rules_.end(), applies);
}

}  // namespace tvm_cudnn
