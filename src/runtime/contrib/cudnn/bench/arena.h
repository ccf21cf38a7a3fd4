#ifndef TVM_CUDNN_BENCH_ARENA_H_
#define TVM_CUDNN_BENCH_ARENA_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bench/benchmark.h"
#include "plan/scratch.h"

namespace tvm_cudnn::bench {

struct Entrant {
  Offer offer;
  std::shared_ptr<const Plan> plan;
};

using Call = std::function<void(const Operands&, Stream)>;

/// Times plans for one problem, all on the same rotating operands.
class Arena {
 public:
  Arena(Profiler& profiler, const Problem& problem, int sets);

  /// The fastest entrant that gives the right answer.
  Timing Race(const std::vector<Entrant>& entrants);

  /// A rough time, from single calls.
  double ScreenUs(const Plan& plan);

  /// The host's time for each of `calls`, which keep the device busy for about `device_us`.
  std::vector<double> HostUs(const std::vector<Call>& calls, double device_us);

 private:
  std::vector<double> Replay(const Plan& plan, int calls, int replays);
  Work Repeat(Call call, int count) const;

  Profiler& profiler_;
  Problem problem_;
  std::vector<Scratch> sets_;
};

/// Runs `step`, and gives the message of its failure. After a fault nothing can go on, so that is
/// thrown.
std::optional<std::string> FailureOf(const std::function<void()>& step);

}  // namespace tvm_cudnn::bench

#endif  // TVM_CUDNN_BENCH_ARENA_H_
