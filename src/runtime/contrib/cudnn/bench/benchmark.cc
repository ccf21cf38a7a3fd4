#include "bench/benchmark.h"

#include <algorithm>

#include "bench/instruments.h"
#include "problem/chain.h"
#include "registry/cuda_part.h"
#include "registry/planners.h"
#include "support/ceil_div.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn::bench {
namespace {

const Instruments& InstrumentsFor(DLDevice device) {
  if (device.device_type != kDLCUDA) throw ValueError("bench measures on a CUDA GPU only");
  LoadCudaPart();  // It finds the libraries that the peers need too.
  return *static_cast<const Instruments*>(
      LoadBesideCore("libtvm_cudnn_bench.so", "tvm_cudnn_bench_instruments"));
}

}  // namespace

void CheckComparable(const Problem& problem) {
  problem.Validate();
  if (HasEmptyInput(problem)) throw ValueError("an empty batch or axis has nothing to time");
  if (!IsPlain(problem) || problem.in_place) {
    throw ValueError("bench takes problems on dense, aligned and separate tensors, not " +
                     problem.ToString());
  }
}

int CountSets(const Problem& problem, DLDevice device) {
  int64_t bytes = 0;
  for (const Operand each : OperandsOf(problem)) bytes += Describe(problem, each).dense_bytes();
  const int64_t wanted = 3 * PlannerFor(device).device().OpenProfiler()->cache_bytes();
  return static_cast<int>(std::clamp<int64_t>(CeilDiv(wanted, bytes), 2, kCallsInGraph));
}

Measurement Measure(const Problem& problem, DLDevice device,
                    const std::vector<std::string>& peers) {
  CheckComparable(problem);
  return InstrumentsFor(device).measure(problem, device.device_id, peers);
}

double PeakTflops(DType dtype, DLDevice device) {
  return InstrumentsFor(device).peak_tflops(dtype, device.device_id);
}

double PeakGbps(DLDevice device) { return InstrumentsFor(device).peak_gbps(device.device_id); }

}  // namespace tvm_cudnn::bench
