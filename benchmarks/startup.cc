// Measures how long a new process takes to plan a workload and run each layer once. Run it twice
// on one plan store: first empty, then full.
#include <chrono>
#include <cstdio>

#include "device/owners.h"
#include "main.h"
#include "plan/scratch.h"
#include "registry/planners.h"

namespace tvm_cudnn {
namespace {

void Run(const std::string& workload) {
  const std::vector<Layer> layers = ReadWorkload(workload);
  CheckStatus(cudaFree(nullptr), "starting CUDA");
  const auto start = std::chrono::steady_clock::now();
  Planner& planner = PlannerFor({kDLCUDA, 0});
  int built = 0;
  int timed = 0;
  int verified = 0;
  for (const Layer& layer : layers) {
    const Decision decision = planner.Get({layer.problem, &Policy::Current()});
    built += decision.report.plans_built;
    timed += decision.report.plans_timed;
    verified += decision.report.chosen()->verified ? 1 : 0;
    const auto profiler = planner.device().OpenProfiler();
    const Scratch scratch(*profiler, layer.problem, 0, Alignment::kGenerous);
    profiler->Run([&](Stream stream) {
      planner.device().Execute(decision.plan, scratch.operands(), stream);
    });
  }
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  std::printf("%zu problems in %.2f s: %d plans built, %d timed, %d winners verified\n",
              layers.size(), spent.count(), built, timed, verified);
}

}  // namespace
}  // namespace tvm_cudnn

int main(int argc, char** argv) { return tvm_cudnn::BenchmarkMain(argc, argv, tvm_cudnn::Run); }
