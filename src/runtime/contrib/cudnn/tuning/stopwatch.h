#ifndef TVM_CUDNN_TUNING_STOPWATCH_H_
#define TVM_CUDNN_TUNING_STOPWATCH_H_

#include <optional>
#include <vector>

#include "plan/scratch.h"

namespace tvm_cudnn {

double Median(std::vector<double> values);

/// Times plans of one problem, on random operands that rotate to keep them out of the cache.
class Stopwatch {
 public:
  /// Throws OutOfMemory if not even one set of operands fits.
  Stopwatch(Profiler& profiler, const Problem& problem);

  struct Estimate {
    double device_us;
    double host_us;  // The least that it took to enqueue a call.
  };

  /// A first estimate, with little effort for a plan far slower than `best_us`.
  Estimate Screen(const Plan& plan, double best_us);

  /// Microseconds a call, from each of several longer runs.
  std::vector<double> Measure(const Plan& plan, const Estimate& estimate);

 private:
  Work Calls(const Plan& plan, int count);
  std::vector<double> TimeCalls(const Plan& plan, int count, int repeats);

  Profiler& profiler_;
  std::vector<Scratch> sets_;
  size_t next_set_ = 0;
  double least_host_us_ = 0;
  std::optional<GuardedBuffer> workspace_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_STOPWATCH_H_
