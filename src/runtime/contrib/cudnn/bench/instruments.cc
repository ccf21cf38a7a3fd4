#include "bench/instruments.h"

#include <algorithm>
#include <chrono>

#include "bench/graph_profiler.h"
#include "bench/packed_call.h"
#include "bench/peers.h"
#include "device/cuda_device.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "registry/planners.h"
#include "support/text.h"

namespace tvm_cudnn::bench {
namespace {

// The device's own profiler stays free, since cudnnFind or a packed call may wait for it.
struct OwnProfiler {
  explicit OwnProfiler(int ordinal) : pool(ordinal), profiler(ordinal, turn, pool) {}

  std::mutex turn;
  MemoryPool pool;
  GraphProfiler profiler;
};

void MeasureHost(Profiler& profiler, Arena& arena, CudaDevice& device, const Plan& ours,
                 const CudnnPlan* twin, Measurement& result) {
  Stream stream = nullptr;
  profiler.Run([&](Stream own) { stream = own; });
  const HandlePool::Lease handle(device.handles(), stream);
  const GuardedBuffer workspace(profiler, twin != nullptr ? twin->workspace_bytes() : 0);
  std::vector<Call> calls = {
      [&](const Operands& operands, Stream on) { ours.Run(operands, nullptr, on); }};
  if (twin != nullptr) {
    calls.emplace_back([&](const Operands& operands, Stream) {
      twin->Execute(handle.get(), operands, workspace.data());
    });
  }
  const std::vector<double> times = arena.HostUs(calls, *result.timings.at("ours").time_us);
  result.host_us = times.front();
  if (twin != nullptr) result.direct_host_us = times.back();
}

Measurement MeasureLayer(const Problem& problem, int ordinal,
                         const std::vector<std::string>& peers) {
  const DLDevice gpu = {kDLCUDA, ordinal};
  Planner& planner = PlannerFor(gpu);
  Measurement result;
  const auto record = [&](const std::string& name, const std::function<Timing()>& measure) {
    const auto failure = FailureOf([&] { result.timings[name] = measure(); });
    if (failure) result.timings[name] = {"failed", *failure};
  };

  planner.device().ReleaseMemory();  // Earlier layers' streams would use up the kept workspace.
  OwnProfiler own(ordinal);
  Arena arena(own.profiler, problem, CountSets(problem, gpu));
  const auto packed = std::make_shared<PackedCall>(problem, gpu);
  record("ours", [&] {
    const Decision decision = planner.Get({problem, &Policy::Current()});
    return arena.Race({{{PlanId::Parse(decision.report.chosen()->id), decision.traits}, packed}});
  });
  const Timing& ours = result.timings.at("ours");

  std::shared_ptr<const CudnnPlan> twin;
  for (const std::string& peer : peers) {
    record(peer, [&]() -> Timing {
      if (IsComposite(problem)) return {"unsupported", "it runs single convolutions only"};
      const Lineup lineup = LineupOf(peer, planner.platform(), problem);
      if (lineup.refusal) return {"unsupported", *lineup.refusal};
      for (const Entrant& entrant : lineup.entrants) {
        if (entrant.offer.id.ToString() != ours.plan) continue;
        twin = std::dynamic_pointer_cast<const CudnnPlan>(entrant.plan);
      }
      return arena.Race(lineup.entrants);
    });
  }
  if (ours.time_us) {
    MeasureHost(own.profiler, arena, static_cast<CudaDevice&>(planner.device()), *packed,
                twin.get(), result);
  }
  return result;
}

// Single calls, because a long run of them lowers the clock, and the ceiling with it.
double MeasureTflops(DType dtype, int ordinal) {
  const Problem product = Problem::Parse(
      Concat("n=2 c=8192 k=4096 size=64x64 filter=1x1 layout=NHWC dtype=", Name(FilterType(dtype)),
             dtype == DType::kFloat8 ? " out_dtype=bfloat16" : ""));
  const Platform& platform = PlannerFor({kDLCUDA, ordinal}).platform();
  OwnProfiler own(ordinal);
  Arena arena(own.profiler, product, 1);
  std::vector<double> times;
  for (const char* peer : {"cublaslt", "cudnn"}) {
    FailureOf([&] {
      for (const Entrant& entrant : LineupOf(peer, platform, product).entrants) {
        FailureOf([&] { times.push_back(arena.ScreenUs(*entrant.plan)); });
      }
    });
  }
  if (times.empty()) throw RuntimeError("no library could run " + product.ToString());
  const int64_t operations = 2 * Describe(product, Role::kY).elements() * SumLength(product);
  return static_cast<double>(operations) / *std::min_element(times.begin(), times.end()) / 1e6;
}

// Outside a graph, where a copy may be given to a slower engine.
double MeasureGbps(int ordinal) {
  constexpr int64_t kBytes = int64_t{1} << 29;
  OwnProfiler own(ordinal);
  const auto source = own.profiler.Allocate(kBytes);
  const auto target = own.profiler.Allocate(kBytes);
  own.profiler.FillSeeded(source.get(), kBytes / 4, {DType::kFloat32, 0, int64_t{1} << 24});
  double best = 0;
  for (int round = 0; round < kReplays; ++round) {
    const auto start = std::chrono::steady_clock::now();
    own.profiler.Run([&](Stream stream) {
      for (int i = 0; i < kCallsInGraph; ++i) {
        CheckStatus(cudaMemcpyAsync(target.get(), source.get(), kBytes, cudaMemcpyDeviceToDevice,
                                    static_cast<cudaStream_t>(stream)),
                    "cudaMemcpyAsync");
      }
    });
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kBytes * kCallsInGraph / spent.count());
  }
  return best;
}

}  // namespace
}  // namespace tvm_cudnn::bench

const tvm_cudnn::bench::Instruments tvm_cudnn_bench_instruments = {
    tvm_cudnn::bench::MeasureLayer, tvm_cudnn::bench::MeasureTflops, tvm_cudnn::bench::MeasureGbps};
