#include "bench/arena.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "support/text.h"
#include "tuning/stopwatch.h"
#include "verify/verifier.h"

namespace tvm_cudnn::bench {
namespace {

// A single call's time includes the launch of its graph, so the screen is wide.
constexpr double kScreenFactor = 1.5;
constexpr double kScreenSlackUs = 30;

// Short enough never to fill the launch queue.
constexpr int kCallsInBatch = 64;
constexpr double kHostBudgetUs = 100000;

// Tuning verified on seed 0, so this is other data.
constexpr Sampling kSampling = {1, int64_t{1} << 21};

}  // namespace

std::optional<std::string> FailureOf(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const DeviceFault&) {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  }
}

Arena::Arena(Profiler& profiler, const Problem& problem, int sets)
    : profiler_(profiler), problem_(problem) {
  for (int seed = 0; seed < sets; ++seed) {
    sets_.emplace_back(profiler, problem, seed, Alignment::kGenerous);
  }
}

Timing Arena::Race(const std::vector<Entrant>& entrants) {
  Timing failed{"failed", "it has no plan"};
  const auto attempt = [&](const Entrant& entrant, const std::function<void()>& step) {
    if (auto failure = FailureOf(step)) failed = {"failed", *failure, entrant.offer.id.ToString()};
  };
  std::multimap<double, const Entrant*> screened;
  for (const Entrant& entrant : entrants) {
    attempt(entrant, [&] { screened.emplace(ScreenUs(*entrant.plan), &entrant); });
  }
  std::optional<Timing> right;
  std::optional<Timing> wrong;
  for (const auto& [rough_us, next] : screened) {
    if (right && rough_us > *right->time_us * kScreenFactor + kScreenSlackUs) break;
    const Entrant& entrant = *next;
    attempt(entrant, [&] {
      const double us = Median(Replay(*entrant.plan, kCallsInGraph, kReplays)) / kCallsInGraph;
      if (right && us >= *right->time_us) return;
      const std::string id = entrant.offer.id.ToString();
      const auto mismatch =
          Verify(profiler_, problem_, *entrant.plan, entrant.offer.traits, kSampling).mismatch;
      if (!mismatch) {
        right = {"ok", "", id, us};
      } else if (!wrong || us < *wrong->time_us) {
        wrong = {"wrong", *mismatch, id, us};
      }
    });
  }
  if (!right) return wrong.value_or(failed);
  if (wrong && *wrong->time_us < *right->time_us) {
    right->note = Concat(wrong->plan, " took ", *wrong->time_us, " us but is wrong: ", wrong->note);
  }
  return *right;
}

double Arena::ScreenUs(const Plan& plan) {
  const std::vector<double> times = Replay(plan, 1, 2);
  return std::min(times.at(0), times.at(1));
}

// The calls take turns, so that a change in the host's speed meets them all.
std::vector<double> Arena::HostUs(const std::vector<Call>& calls, double device_us) {
  const auto batches =
      static_cast<int>(std::clamp(kHostBudgetUs / (device_us * kCallsInBatch), 3.0, 31.0));
  std::vector<std::vector<double>> times(calls.size());
  for (int batch = 0; batch < batches; ++batch) {
    for (size_t i = 0; i < calls.size(); ++i) {
      const Work work = Repeat(calls[i], kCallsInBatch);
      profiler_.Run([&](Stream stream) {
        const auto start = std::chrono::steady_clock::now();
        work(stream);
        const std::chrono::duration<double, std::micro> spent =
            std::chrono::steady_clock::now() - start;
        times[i].push_back(spent.count() / kCallsInBatch);
      });
    }
  }
  std::vector<double> medians(calls.size());
  std::transform(times.begin(), times.end(), medians.begin(), Median);
  return medians;
}

std::vector<double> Arena::Replay(const Plan& plan, int calls, int replays) {
  for (Scratch& set : sets_) set.Prepare(profiler_, plan);
  const GuardedBuffer workspace(profiler_, plan.workspace_bytes());
  const Call call = [&](const Operands& operands, Stream stream) {
    plan.Run(operands, workspace.data(), stream);
  };
  profiler_.Run(Repeat(call, 1));
  return profiler_.Time(Repeat(call, calls), replays);
}

Work Arena::Repeat(Call call, int count) const {
  return [this, call = std::move(call), count](Stream stream) {
    for (int i = 0; i < count; ++i) call(sets_[i % sets_.size()].operands(), stream);
  };
}

}  // namespace tvm_cudnn::bench
