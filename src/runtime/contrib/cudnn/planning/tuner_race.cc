// The part of the tuner that builds candidates side by side and times them.
#include <algorithm>
#include <future>
#include <thread>

#include "planning/ranking.h"
#include "planning/stopwatch.h"
#include "planning/timing_turn.h"
#include "planning/tuner.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostThreads = 16;
constexpr size_t kMostFinalists = 5;
constexpr double kFinalistMargin = 1.25;
constexpr int kRounds = 3;

}  // namespace

void Tuner::Race(std::vector<Trial> trials) {
  // Half of the budget is kept for timing, whatever building takes.
  const Clock::duration budget = std::chrono::milliseconds(settings_.tuning_budget_ms);
  const Clock::time_point start = Clock::now();
  BuildAll(trials, start + budget / 2);
  const auto built =
      std::count_if(trials.begin(), trials.end(), [](const Trial& trial) { return !!trial.plan; });
  if (built > 1) {
    TimeAll(trials, std::max(budget / 2, budget - (Clock::now() - start)));
    Rank(trials);
  }
  for (Trial& trial : trials) {
    if (trial.report.outcome == Outcome::kUntried && !trial.report.time_us) {
      trial.report.reason =
          short_of_memory_ ? "there was no memory to time it" : "tuning_budget_ms ran out";
    }
  }
  TryInOrder(std::move(trials));
}

void Tuner::BuildAll(std::vector<Trial>& trials, Clock::time_point deadline) {
  // Compiling takes far longer than building anything else, so it gets the time that is left.
  std::vector<Trial*> queue;
  for (Trial& trial : trials) {
    if (trial.report.outcome == Outcome::kUntried) queue.push_back(&trial);
  }
  std::stable_partition(queue.begin(), queue.end(), [](const Trial* trial) {
    return !trial->candidate->traits.runtime_compiled;
  });
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t i = next++; i < queue.size() && Clock::now() < deadline; i = next++) {
      Build(*queue[i]);
    }
  };
  const auto threads =
      std::min<size_t>({queue.size(), std::thread::hardware_concurrency(), kMostThreads});
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
}

void Tuner::TimeAll(std::vector<Trial>& trials, Clock::duration allowance) {
  const FileLock turn = TakeTurnToTime(*platform_.device);
  const auto profiler = platform_.device->OpenProfiler();
  const Clock::time_point deadline = Clock::now() + allowance;
  std::optional<Stopwatch> stopwatch;
  try {
    stopwatch.emplace(*profiler, problem_);
  } catch (const OutOfMemory&) {
    short_of_memory_ = true;
    return;
  }

  double best = kNever;
  for (Trial& trial : trials) {
    if (!trial.plan || (best < kNever && Clock::now() >= deadline)) continue;
    Attempt(trial, [&] {
      const Stopwatch::Estimate estimate = stopwatch->Screen(*trial.plan, best);
      trial.report.time_us = estimate.device_us;
      trial.host_us = estimate.host_us;
      best = std::min(best, estimate.device_us);
      ++plans_timed_;
    });
  }
  SortByTime(trials);

  // The finalists take turns, so that a drift in clock speed or load touches them all alike.
  size_t finalists = 0;
  while (finalists < std::min(kMostFinalists, trials.size()) &&
         TimeOf(trials[finalists]) < best * kFinalistMargin) {
    ++finalists;
  }
  std::vector<std::vector<double>> times(finalists);
  for (int round = 0; round < kRounds && finalists > 1 && Clock::now() < deadline; ++round) {
    for (size_t i = 0; i < finalists; ++i) {
      Attempt(trials[i], [&] {
        const std::vector<double> more = stopwatch->Measure(*trials[i].plan, best);
        times[i].insert(times[i].end(), more.begin(), more.end());
        trials[i].report.time_us = Median(times[i]);
      });
    }
  }
}

}  // namespace tvm_cudnn
