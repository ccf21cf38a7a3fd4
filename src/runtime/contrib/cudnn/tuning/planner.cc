#include "tuning/planner.h"

#include "problem/chain.h"
#include "support/text.h"
#include "tuning/empty_input.h"

namespace tvm_cudnn {
namespace {

int64_t WorkspaceOf(const Report& report) { return report.chosen()->workspace_bytes.value_or(0); }

std::string KeyOf(const Request& request, bool may_time) {
  return Concat(request.problem.ToString(), " ", request.policy->id, " ", request.algo.value_or(-1),
                " ", may_time, " ", request.resume, " ",
                request.too_large == nullptr ? 0 : WorkspaceOf(*request.too_large));
}

// Empty if a smaller plan may be looked for.
std::string WhyNotSmaller(const Settings& settings, const Report& report) {
  if (settings.deterministic) return "deterministic mode does not switch plans";
  if (!settings.plan.empty()) return "the plan is forced";
  if (IsComposite(report.problem))
    return "a chain, or a pass before or after the layer, needs that room";
  return WorkspaceOf(report) == 0 || HasEmptyInput(report.problem) ? "no plan needs less" : "";
}

}  // namespace

Decision Planner::Get(const Request& request) {
  Request plain = request;
  const std::optional<Problem> staged = platform_.staging->Apply(request.problem);
  if (staged) plain.problem = *staged;
  Decision decision =
      HasEmptyInput(plain.problem) ? DecideEmptyInput(plain.problem, device()) : GetPlain(plain);
  if (staged) decision.plan = platform_.staging->Wrap(request.problem, decision.plan, device());
  return decision;
}

bool Planner::IsFurtherSize(const Request& request) {
  const Settings& settings = request.policy->settings;
  return !settings.deterministic && settings.plan.empty() &&
         sizes_.IsFurther(*request.policy,
                          platform_.staging->Apply(request.problem).value_or(request.problem),
                          device().environment());
}

Decision Planner::GetPlain(const Request& request) {
  // A capture takes a tuned plan, but does not wait for one.
  if (!request.may_time) {
    const std::shared_ptr<Slot> tuned = slots_.Find(KeyOf(request, true));
    if (tuned && tuned->decided) return tuned->decision();
  }
  const std::string key = KeyOf(request, request.may_time);
  std::shared_ptr<Slot> slot = slots_.Find(key);
  if (!slot) {
    slot = slots_.Add(key, std::make_shared<Slot>(), request.policy->settings.cached_plans);
  }
  const std::lock_guard deciding(slot->deciding);
  if (!slot->decided) {
    if (slot->borrowed && request.may_borrow) return *slot->borrowed;
    Decision decision = DecideUnlessFaulted(request);
    slot->borrowed.reset();
    if (decision.report.source == Source::kBorrowed) {
      Remember(std::make_shared<Report>(decision.report));
      return slot->borrowed.emplace(std::move(decision));
    }
    slot->plan = decision.plan;
    slot->traits = decision.traits;
    slot->report = std::make_shared<Report>(std::move(decision.report));
    slot->decided = true;
    Remember(slot->report);
  }
  return slot->decision();
}

// After a fault every plan fails, and the next one to run would be marked for it.
Decision Planner::DecideUnlessFaulted(const Request& request) {
  if (faulted_) throw DeviceFault("the device faulted earlier: this process can no longer use it");
  try {
    return Decide(platform_, request, &sizes_, [&](const Problem& part) {
      return Get({part, request.policy, std::nullopt, request.may_time, nullptr, request.resume});
    });
  } catch (const DeviceFault&) {
    faulted_ = true;
    throw;
  }
}

void Planner::RunSteppingDown(Request request, const Execution& execute) {
  request.may_time = false;
  for (Decision decision = Get(request);;) {
    std::string shortage;
    try {
      return execute(decision.plan);
    } catch (const NoWorkspace& error) {
      shortage = Concat(error.what(), ", for plan ", decision.report.chosen()->id, " of ",
                        request.problem.ToString(), "; ");
    }
    const std::string why_not = WhyNotSmaller(request.policy->settings, decision.report);
    if (!why_not.empty()) throw OutOfMemory(shortage + why_not);
    request.too_large = &decision.report;
    try {
      decision = Get(request);
    } catch (const DeviceFault&) {
      throw;
    } catch (const RuntimeError& error) {
      throw OutOfMemory(Concat(shortage, "with less workspace, ", error.what()));
    }
  }
}

void Planner::ReleaseMemory() {
  slots_.Clear();
  device().ReleaseMemory();
}

void Planner::Remember(std::shared_ptr<const Report> report) {
  const std::lock_guard lock(history_mutex_);
  history_.push_back(std::move(report));
  if (history_.size() > kMostReports) history_.pop_front();
}

std::vector<Report> Planner::History() {
  const std::lock_guard lock(history_mutex_);
  std::vector<Report> reports;
  reports.reserve(history_.size());
  for (const auto& report : history_) reports.push_back(*report);
  return reports;
}

}  // namespace tvm_cudnn
