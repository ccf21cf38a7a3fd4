#include "tuning/tuner.h"

#include <algorithm>

#include "support/interrupt.h"
#include "support/text.h"
#include "tuning/filters.h"
#include "tuning/special_values.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

constexpr int kFirstFew = 4;
constexpr Sampling kQuickSampling = {0, int64_t{1} << 17};

bool IsIn(const Trial& trial) { return trial.report.outcome <= Outcome::kUntried; }

void Reject(Trial& trial, Outcome outcome, const std::string& reason) {
  trial.report.outcome = outcome;
  trial.report.reason = reason;
  trial.plan.reset();
}

// The id under which a fault in a backend's own search is marked.
std::string SearchId(const Backend& backend) { return backend.name() + ":search"; }

}  // namespace

Tuner::Tuner(const Platform& platform, const Policy& policy, const Store& store,
             const Problem& problem)
    : platform_(platform),
      policy_(policy),
      settings_(policy.settings),
      environment_(platform.device->environment()),
      store_(store),
      problem_(problem),
      catalog_(platform, problem),
      faulted_(store.FaultedPlans(problem, environment_)) {}

void Tuner::Search(bool timed) {
  if (!timed) TryInOrder(Favourites());
  if (winner_) return;
  std::vector<std::pair<Tier, Routes>> ladder = {{Tier::kHeuristic, Routes::kAll}};
  if (!settings_.rewrites) {
    ladder = {{Tier::kHeuristic, Routes::kDirect}, {Tier::kHeuristic, Routes::kRewritten}};
  }
  ladder.emplace_back(Tier::kFallback, Routes::kAll);
  for (const auto& [tier, routes] : ladder) {
    if (timed) {
      Race(List(platform_.backends, QueryFor(tier, true), routes));
    } else {
      TakeFirst(tier, routes);
    }
    if (winner_) return;
  }
}

std::vector<Trial> Tuner::Favourites() {
  Backends allowed;
  std::copy_if(platform_.backends.begin(), platform_.backends.end(), std::back_inserter(allowed),
               [&](const auto& backend) {
                 return backend->HasFavourites() && settings_.backends.Contains(backend->name());
               });
  const Query query = QueryFor(Tier::kFavourite, false);
  std::vector<Trial> direct = List(allowed, query, Routes::kDirect);
  return direct.empty() && settings_.rewrites ? List(allowed, query, Routes::kRewritten) : direct;
}

void Tuner::CompileForAnySize() {
  AvoidCompiling();
  for (Trial& trial : Favourites()) {
    if (Build(trial)) return;
  }
}

void Tuner::Borrow(const std::vector<std::string>& ranking) {
  AvoidCompiling();
  for (const std::string& id : ranking) {
    const std::optional<std::string> own = catalog_.ForAnySize(id);
    if (!own || !listed_.insert(*own).second) continue;
    Trial trial{{*own}};
    if (Admit(trial) && !trial.candidate->traits.runtime_compiled) TryInOrder({trial});
    if (winner_) return;
  }
  Search(/*timed=*/false);
}

// A new shape should cost little: nothing is listed before it is needed, and engines that
// take seconds to compile come last.
void Tuner::TakeFirst(Tier tier, Routes routes) {
  std::vector<Trial> slow;
  const auto try_quick = [&](const Backends& backends, Routes some, std::optional<int> enough) {
    if (winner_ || (routes != Routes::kAll && routes != some)) return;
    Query query = QueryFor(tier, false);
    query.enough = enough;
    std::vector<Trial> quick;
    for (Trial& trial : List(backends, query, some)) {
      (trial.candidate->traits.runtime_compiled ? slow : quick).push_back(std::move(trial));
    }
    TryInOrder(std::move(quick));
  };
  if (NeedsSorting(problem_)) {
    try_quick(platform_.backends, routes, std::nullopt);
  } else {
    for (const auto& backend : platform_.backends) {
      for (const Routes some : {Routes::kDirect, Routes::kRewritten}) {
        if (backend->IsSlowToList()) try_quick({backend}, some, kFirstFew);
        try_quick({backend}, some, std::nullopt);
      }
    }
  }
  TryInOrder(std::move(slow));
}

Query Tuner::QueryFor(Tier tier, bool timed) const {
  // A library's own search may capture CUDA graphs, which makes other threads' device-wide waits
  // fail. So it runs only for a caller who asked for that backend alone.
  const bool may_time = timed && settings_.backends.only.size() == 1;
  return {
      tier,     settings_.heuristic_mode,  AllowsTensorOps(settings_, environment_, problem_.dtype),
      may_time, WorkspaceLimit(settings_), any_size_};
}

std::vector<Trial> Tuner::List(const Backends& backends, const Query& query, Routes routes) {
  std::vector<Trial> trials;
  for (const auto& backend : backends) {
    CheckInterrupt();
    for (Trial& trial : ListBackend(*backend, query, routes)) {
      if (!listed_.insert(trial.report.id).second) continue;
      Admit(trial);
      trials.push_back(std::move(trial));
    }
  }
  SortUntuned(problem_, trials);
  return trials;
}

std::vector<Trial> Tuner::ListBackend(const Backend& backend, Query query, Routes routes) {
  const std::string name = backend.name();
  const PlanId all{name, "*"};
  Trial whole{{all.ToString()}, Candidate{all, problem_, {}, &backend}};
  if (!settings_.backends.Contains(name)) return {whole};
  // A backend's own search runs all its engines, the ones that must not run included.
  if (!faulted_.empty() || policy_.denylist.MayDeny(backend, environment_)) {
    query.may_time = false;
  }
  for (;; query.may_time = false) {
    try {
      return catalog_.List(backend, query, routes);
    } catch (const DeviceFault& fault) {
      if (!query.may_time) throw;
      ReportFault(SearchId(backend), fault);
    } catch (const OutOfMemory& error) {
      if (settings_.deterministic) throw;
      short_of_memory_ = true;
      if (query.may_time) continue;
      Reject(whole, Outcome::kFailed, error.what());
      return {whole};
    }
  }
}

void Tuner::TryInOrder(std::vector<Trial> trials) {
  for (Trial& trial : trials) {
    if (!winner_ && Admit(trial) && Build(trial) && Check(trial)) {
      trial.report.outcome = Outcome::kChosen;
      trial.report.reason.clear();
      winner_ = std::move(trial);
      continue;
    }
    if (IsIn(trial)) {
      trial.report.outcome = trial.report.time_us ? Outcome::kRunnerUp : Outcome::kUntried;
    }
    others_.push_back(trial.report);
  }
}

bool Tuner::Denies(const std::string& id) {
  Trial trial{{id}};
  Admit(trial);
  return trial.report.outcome == Outcome::kDenied;
}

bool Tuner::Admit(Trial& trial) {
  return Attempt(trial, [&] {
    if (!trial.candidate) trial.candidate = catalog_.Resolve(PlanId::Parse(trial.report.id));
    if (const auto filter = FilterReason(*trial.candidate, settings_, environment_)) {
      Reject(trial, Outcome::kFiltered, *filter);
    } else if (const auto rule = policy_.denylist.Reason(problem_, *trial.candidate, environment_,
                                                         settings_.deterministic)) {
      Reject(trial, Outcome::kDenied, *rule);
    } else if (faulted_.count(trial.report.id) != 0) {
      Reject(trial, Outcome::kDenied, "it faulted the device in an earlier process");
    }
  });
}

bool Tuner::Build(Trial& trial) {
  return Attempt(trial, [&] {
    if (trial.plan) return;
    trial.plan = catalog_.Build(trial.candidate->id, trial.compiled);
    ++plans_built_;
    const int64_t bytes = trial.plan->workspace_bytes();
    trial.report.workspace_bytes = bytes;
    // The members' own plans are within the limit, and the results between them come on top.
    if (bytes > WorkspaceLimit(settings_) && !trial.candidate->traits.is_composed) {
      Reject(trial, Outcome::kFiltered,
             Concat("needs more workspace than workspace_limit_mb=", settings_.workspace_limit_mb));
    }
  });
}

bool Tuner::Check(Trial& trial) {
  const Traits& traits = trial.candidate->traits;
  if (!settings_.verify || trial.report.verified || traits.is_reference || traits.is_composed) {
    return IsIn(trial);
  }
  const Sampling sampling = settings_.autotune && !any_size_ ? Sampling() : kQuickSampling;
  auto profiler = platform_.device->OpenProfiler();
  return Attempt(trial, [&] {
    if (const auto fault = SpecialValueFault(*profiler, platform_, problem_, trial)) {
      return Reject(trial, Outcome::kFiltered, *fault);
    }
    auto verdict = StartVerifying(*profiler, problem_, *trial.plan, traits, sampling);
    profiler.reset();
    const auto mismatch = verdict.get().mismatch;
    trial.report.verified = !mismatch;
    if (!mismatch) return;
    settings_.Log(LogLevel::kWarning,
                  Concat("rejected plan ", trial.report.id, " for ", problem_.ToString(), ": ",
                         *mismatch, ". To skip it from now on, add this rule to your denylist:\n",
                         RuleToPaste(problem_, environment_, trial.report.id, *mismatch)));
    Reject(trial, Outcome::kWrong, *mismatch);
  });
}

bool Tuner::Attempt(Trial& trial, const std::function<void()>& step) {
  CheckInterrupt();
  try {
    if (IsIn(trial)) step();
  } catch (const DeviceFault& fault) {
    if (!trial.plan) throw;  // It has not run yet, so the fault is not its own.
    ReportFault(trial.report.id, fault);
  } catch (const OutOfMemory& error) {
    if (settings_.deterministic) {
      throw OutOfMemory(Concat(error.what(), ", for plan ", trial.report.id, " of ",
                               problem_.ToString(), "; deterministic mode does not switch plans"));
    }
    short_of_memory_ = true;
    Reject(trial, Outcome::kFailed, error.what());
  } catch (const RuntimeError& error) {
    Reject(trial, Outcome::kFailed, error.what());
  } catch (const ValueError& error) {
    Reject(trial, Outcome::kFailed, error.what());  // An id that the backend cannot read.
  }
  return IsIn(trial);
}

void Tuner::ReportFault(const std::string& id, const DeviceFault& fault) const {
  const std::string advice =
      store_.MarkFault(problem_, environment_, id)
          ? "The next process will skip it."
          : "To skip it, add this rule to your denylist: " +
                RuleToPaste(problem_, environment_, id, "it faults the device");
  throw DeviceFault(Concat("plan ", id, " faulted the device (", fault.what(), ") on ",
                           problem_.ToString(), ". This process can no longer use CUDA. ", advice));
}

Report Tuner::report() const {
  Report report{problem_, environment_, Source::kTuned, others_, plans_built_, plans_timed_};
  report.finished = finished_;
  if (winner_) report.candidates.push_back(winner_->report);
  std::stable_sort(report.candidates.begin(), report.candidates.end(),
                   [](const auto& a, const auto& b) { return a.outcome < b.outcome; });
  return report;
}

}  // namespace tvm_cudnn
