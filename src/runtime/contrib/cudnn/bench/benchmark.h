#ifndef TVM_CUDNN_BENCH_BENCHMARK_H_
#define TVM_CUDNN_BENCH_BENCHMARK_H_

#include <dlpack/dlpack.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tvm_cudnn/problem.h"

/// The part of `tvm-cudnn bench` that runs in C++. docs/bench.md has the method.
namespace tvm_cudnn::bench {

inline constexpr int kCallsInGraph = 16;
inline constexpr int kReplays = 7;

struct Timing {
  std::string status;  // ok, wrong, failed or unsupported.
  std::string note = {};
  std::string plan = {};
  std::optional<double> time_us = std::nullopt;
};

struct Measurement {
  std::map<std::string, Timing> timings;  // Of "ours", and of each peer.
  std::optional<double> host_us;
  std::optional<double> direct_host_us;  // Set if our plan is one of cuDNN's execution plans.
};

/// Throws ValueError unless every peer can be given the problem as it is.
void CheckComparable(const Problem& problem);

/// How many sets of operands the calls rotate over.
int CountSets(const Problem& problem, DLDevice device);

/// `peers` are among "upstream", "cudnn" and "cublaslt".
Measurement Measure(const Problem& problem, DLDevice device, const std::vector<std::string>& peers);

double PeakTflops(DType dtype, DLDevice device);
double PeakGbps(DLDevice device);

}  // namespace tvm_cudnn::bench

#endif  // TVM_CUDNN_BENCH_BENCHMARK_H_
