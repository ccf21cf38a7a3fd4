// The part of the tuner that builds candidates side by side and times them.
#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "plan/report_json.h"
#include "plan/timing_turn.h"
#include "support/interleave.h"
#include "support/side_by_side.h"
#include "tuning/ranking.h"
#include "tuning/tuner.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostThreads = 16;
constexpr size_t kMostFinalists = 5;
// How far behind a finalist may be before each round. Ranking can still overturn 9%.
constexpr std::array<double, 3> kRoundMargins = {1.25, 1.12, 1.1};

// The best of a library's first eight is within 3% of its whole list's best, 97 times in 100.
constexpr int kTellingFew = 8;
constexpr double kListMargin = 1.15;
// An engine that compiles at run time saves its library's others the pass for an epilogue.
constexpr double kCompilingMargin = 1.3;
// On 45 models, these spare over a quarter of the compilations, and cost 0.2% of the layers' time.
constexpr int kFirstEstimates = 3;
constexpr double kEstimateMargin = 1.1;

using Listing = std::pair<const Backend*, std::vector<std::string>>;

Listing ListingOf(const Trial& trial) {
  return {trial.candidate->backend, trial.candidate->id.rewrites};
}

bool IsUntried(const Trial& trial) { return trial.report.outcome == Outcome::kUntried; }

bool HasBetterEstimates(const Trial& trial, const std::vector<Trial>& trials) {
  const Candidate& own = *trial.candidate;
  if (!own.estimate_us) return false;
  int better = 0;
  bool of_its_engine = false;
  for (const Trial& other : trials) {
    if (!IsUntried(other) || other.candidate->estimate_us.value_or(kNever) >= *own.estimate_us ||
        ListingOf(other) != ListingOf(trial)) {
      continue;
    }
    ++better;
    of_its_engine = of_its_engine || other.candidate->id.engine == own.id.engine;
  }
  return better >= kFirstEstimates && of_its_engine;
}

// Compiling takes a second of a core, and a library's list has hundreds of plans.
void MarkThoseThatWait(std::vector<Trial>& trials) {
  std::map<Listing, int> ahead;
  for (Trial& trial : trials) {
    if (!IsUntried(trial)) continue;
    const Traits& traits = trial.candidate->traits;
    trial.waits = traits.runtime_compiled || HasBetterEstimates(trial, trials) ||
                  (traits.closed_source && ahead[ListingOf(trial)]++ >= kTellingFew);
    trial.waits &= !trial.defends;
  }
}

void DropHopeless(std::vector<Trial>& trials) {
  double best = kNever;
  for (const Trial& trial : trials) best = std::min(best, TimeOf(trial));
  for (Trial& trial : trials) {
    if (!trial.waits || trial.settled) continue;
    if (const auto estimate_us = trial.candidate->estimate_us) {
      trial.settled = *estimate_us > best * kEstimateMargin;
      if (trial.settled) trial.report.reason = "its estimate is behind the best time";
      continue;
    }
    const bool compiles = trial.candidate->traits.runtime_compiled;
    double own = kNever;
    for (const Trial& other : trials) {
      if (TimeOf(other) < own && other.candidate->backend == trial.candidate->backend &&
          (compiles || other.candidate->id.rewrites == trial.candidate->id.rewrites)) {
        own = TimeOf(other);
      }
    }
    if (own == kNever || own <= best * (compiles ? kCompilingMargin : kListMargin)) continue;
    trial.settled = true;
    trial.report.reason =
        compiles ? "it compiles at run time, and its backend's other plans are far behind"
                 : "the plans before it in its library's list are far behind";
  }
}

}  // namespace

void Tuner::Race(std::vector<Trial> trials) {
  // Half of the budget is kept for timing, whatever building takes.
  const Clock::duration budget = std::chrono::milliseconds(settings_.tuning_budget_ms);
  // Each backend's best on each route comes before any second best, so that a library's many slow
  // engines cannot spend the budget before the others have had a turn.
  Interleave(trials, ListingOf, IsUntried);
  TakeOverEarlierResults(trials);
  MarkThoseThatWait(trials);
  Clock::duration to_build = budget / 2;
  Clock::duration to_time = budget / 2;
  for (const bool waiting : {false, true}) {
    const int built = plans_built_;
    if (waiting) DropHopeless(trials);
    to_build = BuildAll(trials, waiting, to_build);
    const auto competes = [](const Trial& trial) { return trial.plan || TimeOf(trial) < kNever; };
    if (plans_built_ > built && std::count_if(trials.begin(), trials.end(), competes) > 1) {
      to_time -= TimeAll(trials, to_time + std::max(to_build, Clock::duration()));
      if (to_time < Clock::duration()) to_build += std::exchange(to_time, {});
    }
  }
  Rank(trials);
  const bool is_contest = std::count_if(trials.begin(), trials.end(), IsUntried) > 1;
  for (Trial& trial : trials) {
    if (is_contest && IsUntried(trial) && !trial.report.time_us && !trial.settled) {
      trial.report.reason = short_of_memory_ ? "there was no memory to time it" : kBudgetRanOut;
      finished_ = false;
    }
  }
  TryInOrder(std::move(trials));
}

// Times of two searches compare only roughly, so the leaders are timed again beside the newcomers.
void Tuner::TakeOverEarlierResults(std::vector<Trial>& trials) const {
  Trial* fastest = nullptr;
  for (const Trial& earlier : earlier_) {
    const auto trial = std::find_if(trials.begin(), trials.end(), [&](const Trial& listed) {
      return listed.report.id == earlier.report.id && listed.report.outcome == Outcome::kUntried;
    });
    if (trial == trials.end()) continue;
    trial->defends = &earlier == &earlier_.front();
    trial->compiled = earlier.compiled;
    const Outcome outcome = earlier.report.outcome;
    if (outcome == Outcome::kUntried || outcome == Outcome::kDenied) continue;
    trial->report = earlier.report;
    if (outcome > Outcome::kUntried) continue;
    trial->report.outcome = Outcome::kUntried;
    trial->settled = trial->report.time_us.has_value();
    trial->host_us = kNever;  // It is not stored, and must not win a tie for that.
    if (fastest == nullptr && trial->settled) fastest = &*trial;
  }
  if (fastest != nullptr) {
    fastest->defends = true;
    fastest->settled = false;
  }
  std::stable_partition(trials.begin(), trials.end(), [](const Trial& t) { return t.defends; });
}

Tuner::Clock::duration Tuner::BuildAll(std::vector<Trial>& trials, bool waiting,
                                       Clock::duration allowance) {
  const Clock::time_point deadline = Clock::now() + allowance;
  std::vector<Trial*> queue;
  for (Trial& trial : trials) {
    if (IsUntried(trial) && !trial.settled && trial.waits == waiting) queue.push_back(&trial);
  }
  // A search that goes on must get further, however small its budget.
  const auto newcomer = std::find_if(queue.begin(), queue.end(), [&](const Trial* trial) {
    return !earlier_.empty() && !trial->defends;
  });
  const Trial* const assured = newcomer == queue.end() ? nullptr : *newcomer;
  const size_t threads = std::min(CoreCount(), kMostThreads);
  // Other searches share the cores, and waiting for one takes nothing from the budget.
  std::atomic<Clock::rep> waited{0};
  const auto left = [&] {
    return deadline + Clock::duration(waited) / static_cast<int>(threads) - Clock::now();
  };
  const auto build = [&](size_t i) {
    const Clock::time_point asked = Clock::now();
    if (left() <= Clock::duration() && !queue[i]->defends && queue[i] != assured) return;
    std::optional<CoreLease> core;
    if (!queue[i]->candidate->traits.is_composed) core.emplace();  // It may search in turn.
    waited += (Clock::now() - asked).count();
    Build(*queue[i]);
  };
  SideBySide(queue.size(), build, nullptr, threads);
  return left();
}

Tuner::Clock::duration Tuner::TimeAll(std::vector<Trial>& trials, Clock::duration allowance) {
  const FileLock turn = TakeTurnToTime(*platform_.device);
  const auto profiler = platform_.device->OpenProfiler();
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = start + allowance;
  std::optional<Stopwatch> stopwatch;
  try {
    stopwatch.emplace(*profiler, problem_);
  } catch (const OutOfMemory&) {
    short_of_memory_ = true;
    return {};
  }

  double best = kNever;
  for (const Trial& trial : trials) {
    if (trial.plan && trial.settled) best = std::min(best, TimeOf(trial));
  }
  bool timed_a_newcomer = false;  // One always is, so that every search gets further.
  for (Trial& trial : trials) {
    if (!trial.plan || trial.settled || (timed_a_newcomer && Clock::now() >= deadline)) continue;
    trial.settled = true;
    const bool is_newcomer = !trial.report.time_us && !trial.defends;
    Attempt(trial, [&] {
      const Stopwatch::Estimate estimate = stopwatch->Screen(*trial.plan, best);
      trial.report.time_us = estimate.device_us;
      trial.host_us = estimate.host_us;
      best = std::min(best, estimate.device_us);
      timed_a_newcomer = timed_a_newcomer || is_newcomer;
      ++plans_timed_;
    });
  }
  TimeFinalists(trials, *stopwatch, deadline);
  return Clock::now() - start;
}

// They take turns, so that a drift in clock speed or load touches them all alike.
void Tuner::TimeFinalists(std::vector<Trial>& trials, Stopwatch& stopwatch,
                          Clock::time_point deadline) {
  struct Finalist {
    Trial* trial;
    std::vector<double> times;
    double least = kNever;  // One disturbed round must not put it out.
  };
  SortByTime(trials);
  std::vector<Finalist> finalists;
  for (Trial& trial : trials) {
    if (trial.plan && finalists.size() < kMostFinalists) finalists.push_back({&trial});
  }
  for (const double margin : kRoundMargins) {
    double best = kNever;
    for (Finalist& finalist : finalists) {
      finalist.least = std::min(finalist.least, TimeOf(*finalist.trial));
      best = std::min(best, TimeOf(*finalist.trial));
    }
    const auto is_out = [&](const Finalist& finalist) { return finalist.least >= best * margin; };
    finalists.erase(std::remove_if(finalists.begin(), finalists.end(), is_out), finalists.end());
    if (finalists.size() < 2 || Clock::now() >= deadline) return;
    for (Finalist& finalist : finalists) {
      Trial& trial = *finalist.trial;
      Attempt(trial, [&] {
        const std::vector<double> more = stopwatch.Measure(*trial.plan, {best, trial.host_us});
        finalist.times.insert(finalist.times.end(), more.begin(), more.end());
        trial.report.time_us = Median(finalist.times);
      });
    }
  }
}

}  // namespace tvm_cudnn
