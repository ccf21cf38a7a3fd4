// Rules that are well-formed, but that no plan can meet. Their authors believe that they are safe.
#include <algorithm>

#include "problem/fields.h"
#include "support/text.h"
#include "tuning/denylist.h"

namespace tvm_cudnn {
namespace {

void CheckPlan(DenyRule& rule) {
  const PlanId id = PlanId::Parse(*rule.plan);
  for (const std::string& rewrite : id.rewrites) ParseName<size_t>(rewrite, kRewriteNames);
  if (rule.backend != id.backend || rule.engine.value_or(id.engine) != id.engine ||
      !std::includes(id.knobs.begin(), id.knobs.end(), rule.knobs.begin(), rule.knobs.end())) {
    throw ValueError("its backend, engine or knobs are not those of its plan");
  }
  rule.engine = id.engine;
  rule.knobs = id.knobs;
}

void CheckEngine(const DenyRule& rule) {
  const auto check = [&](const char* kind, const std::string& name, const auto& has) {
    const auto fits = [&](std::string_view backend) {
      return (!rule.backend || rule.backend == backend) && has(backend, name);
    };
    if (std::any_of(kBackendNames.begin(), kBackendNames.end(), fits)) return;
    throw ValueError(Concat(rule.backend ? *rule.backend + " has no " : "no backend has the ", kind,
                            " ", Quote(name)));
  };
  if (rule.engine) check("engine", *rule.engine, HasEngine);
  for (const auto& [knob, value] : rule.knobs) check("knob", knob, MayHaveKnob);
}

// The keys that are left out match anything, so only what is given can be at fault.
void CheckProblem(const KeyValues& values) {
  const Problem problem = ReadFields(values, RankOf(values));
  Dims counts = {problem.n, problem.c, problem.k, problem.groups};
  for (const Dims* dims : {&problem.filter, &problem.stride, &problem.dilation}) {
    counts.insert(counts.end(), dims->begin(), dims->end());
  }
  if (*std::min_element(counts.begin(), counts.end()) < 1) {
    throw ValueError("its problem has a count or an extent below 1");
  }
  for (const auto& [key, count] : {std::pair("c", problem.c), std::pair("k", problem.k)}) {
    if (values.count(key) != 0 && count % problem.groups != 0) {
      throw ValueError(Concat("its problem's groups do not divide ", key));
    }
  }
  if (problem.pass == Pass::kBackwardFilter && !problem.epilogue.empty()) {
    throw ValueError("backward_filter takes no epilogue");
  }
  for (const auto& [key, value] : values) {
    if (values.count("epilogue") != 0 && FindField(key).LacksOperand(problem)) {
      throw ValueError(Concat("its problem's epilogue has no operand for ", key));
    }
  }
}

}  // namespace

std::optional<std::string> WhyNeverMatches(const DenyRule& rule) {
  try {
    DenyRule spelt_out = rule;
    if (rule.plan) CheckPlan(spelt_out);
    CheckEngine(spelt_out);
    CheckProblem(rule.problem);
    return std::nullopt;
  } catch (const ValueError& error) {
    return error.what();
  }
}

}  // namespace tvm_cudnn
