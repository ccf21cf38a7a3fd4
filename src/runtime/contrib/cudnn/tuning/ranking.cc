#include "tuning/ranking.h"

#include <algorithm>

namespace tvm_cudnn {
namespace {

using Position = std::vector<Trial>::iterator;

constexpr double kTieForHostTime = 1.03;
constexpr double kTieForWorkspace = 1.01;
constexpr double kHostNoise = 1.25;

// Timing is on a stream. In a CUDA graph the gap between kernels shrinks by about this much, except
// before one that starts early and has none.
constexpr double kGapUs = 0.7;
constexpr double kMostGapShare = 0.06;

double WithGap(const Trial& trial) {
  const bool starts_early = trial.candidate && trial.candidate->traits.starts_early;
  return TimeOf(trial) + (starts_early ? std::min(kGapUs, kMostGapShare * TimeOf(trial)) : 0);
}

template <typename Cost>
void SortBy(Position first, Position last, const Cost& cost) {
  std::stable_sort(first, last, [&](const Trial& a, const Trial& b) { return cost(a) < cost(b); });
}

// Sorts, and returns the end of the trials that cost less than `margin` times the least.
template <typename Cost>
Position Leaders(Position first, Position last, const Cost& cost, double margin) {
  SortBy(first, last, cost);
  return std::find_if(first, last,
                      [&](const Trial& trial) { return cost(trial) >= cost(*first) * margin; });
}

}  // namespace

double TimeOf(const Trial& trial) {
  return trial.report.outcome <= Outcome::kUntried ? trial.report.time_us.value_or(kNever) : kNever;
}

void SortByTime(std::vector<Trial>& trials) { SortBy(trials.begin(), trials.end(), TimeOf); }

// A library may offer one kernel in several ways, whose host times differ fourfold.
void Rank(std::vector<Trial>& trials) {
  const auto first = trials.begin();
  const auto tied = Leaders(first, trials.end(), WithGap, kTieForHostTime);
  double least_host_us = kNever;
  for (auto trial = first; trial != tied; ++trial) {
    least_host_us = std::min(least_host_us, trial->host_us);
  }
  const auto with_excess_host_time = [&](const Trial& trial) {
    return WithGap(trial) + std::max(0.0, trial.host_us - kHostNoise * least_host_us);
  };
  SortBy(first, Leaders(first, tied, with_excess_host_time, kTieForWorkspace),
         [](const Trial& trial) { return trial.report.workspace_bytes; });
}

}  // namespace tvm_cudnn
