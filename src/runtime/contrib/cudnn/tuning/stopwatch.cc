#include "tuning/stopwatch.h"

#include <algorithm>
#include <limits>

#include "tvm_cudnn/error.h"

namespace tvm_cudnn {
namespace {

constexpr int kMostCalls = 16;
constexpr double kScreenRunUs = 200;
constexpr double kMeasureRunUs = 1000;

// A single call's time includes a launch, which may take this long.
constexpr double kLaunchUs = 10;
constexpr double kScreenMargin = 1.3;

// Some library calls take 100 us of the host, and the device waits only so long for a run.
constexpr double kEnqueueRunUs = 800;

int CallsWithin(double run_us, double call_us) {
  return static_cast<int>(std::clamp<double>(run_us / std::max(call_us, 1.0), 1, kMostCalls));
}

}  // namespace

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values.at(values.size() / 2);
}

Stopwatch::Stopwatch(Profiler& profiler, const Problem& problem) : profiler_(profiler) {
  sets_.emplace_back(profiler, problem, 0, Alignment::kGenerous);
  const auto wanted =
      std::min<size_t>(kMostCalls, 2 * profiler.cache_bytes() / sets_[0].bytes() + 1);
  try {
    while (sets_.size() < wanted) {
      sets_.emplace_back(profiler, problem, sets_.size(), Alignment::kGenerous);
    }
  } catch (const OutOfMemory&) {
    sets_.erase(sets_.begin() + 1, sets_.end());  // The workspaces need the room more.
  }
}

Work Stopwatch::Calls(const Plan& plan, int count) {
  if (!workspace_ || workspace_->bytes() < plan.workspace_bytes()) {
    workspace_.emplace(profiler_, plan.workspace_bytes());
  }
  for (Scratch& set : sets_) set.Prepare(profiler_, plan);
  return [this, &plan, count](Stream stream) {
    for (int i = 0; i < count; ++i) {
      const auto start = profiler_.Now();
      plan.Run(sets_[next_set_++ % sets_.size()].operands(), workspace_->data(), stream);
      const std::chrono::duration<double, std::micro> spent = profiler_.Now() - start;
      least_host_us_ = std::min(least_host_us_, spent.count());
    }
  };
}

std::vector<double> Stopwatch::TimeCalls(const Plan& plan, int count, int repeats) {
  std::vector<double> times = profiler_.Time(Calls(plan, count), repeats);
  for (double& time : times) time /= count;
  return times;
}

Stopwatch::Estimate Stopwatch::Screen(const Plan& plan, double best_us) {
  least_host_us_ = std::numeric_limits<double>::infinity();
  profiler_.Run(Calls(plan, 1));  // The first run loads the kernels.
  const auto faster_of_two = [&](int count) {
    const std::vector<double> times = TimeCalls(plan, count, 2);
    return *std::min_element(times.begin(), times.end());
  };
  double device_us = faster_of_two(1);
  if (device_us <= std::min(kScreenMargin * best_us + kLaunchUs, kScreenRunUs)) {
    const int count = std::max<int>(CallsWithin(kScreenRunUs, device_us), sets_.size());
    device_us = faster_of_two(std::min(count, CallsWithin(kEnqueueRunUs, least_host_us_)));
  }
  return {device_us, least_host_us_};
}

std::vector<double> Stopwatch::Measure(const Plan& plan, const Estimate& estimate) {
  const int count = std::min(CallsWithin(kMeasureRunUs, estimate.device_us),
                             CallsWithin(kEnqueueRunUs, estimate.host_us));
  return TimeCalls(plan, count, 3);
}

}  // namespace tvm_cudnn
