#include "registry/planners.h"

#include <map>

#include "backends/reference/host_device.h"
#include "backends/reference/reference_backend.h"
#include "backends/reference/reference_product.h"
#include "problem/binding.h"
#include "registry/cuda_part.h"
#include "rewrites/all_rewrites.h"
#include "rewrites/staging.h"
#include "support/per_process.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kProductsForCheck = int64_t{1} << 25;

struct Planners {
  std::mutex mutex;
  std::map<std::string, Planner> by_device;
};

Platform CudaPlatform(int ordinal) {
  const CudaPart& cuda = LoadCudaPart();
  const int count = cuda.count_devices();
  if (ordinal < 0 || ordinal >= count) {
    throw ValueError(Concat("there is no device cuda:", ordinal, "; this machine has ", count));
  }
  Platform platform = cuda.open(ordinal);
  platform.rewrites = AllRewrites();
  return platform;
}

Decision DecisionFor(const Problem& problem, DLDevice device, bool resume = false) {
  problem.Validate();
  Request request{problem, &Policy::Current()};
  request.resume = resume;
  return PlannerFor(device).Get(request);
}

}  // namespace

Platform AssemblePlatform(DLDevice device) {
  Platform platform;
  if (device.device_type == kDLCUDA) {
    platform = CudaPlatform(device.device_id);
  } else if (device.device_type == kDLCPU) {
    platform.device = std::make_shared<HostDevice>();
    platform.backends = {std::make_shared<ReferenceBackend>()};
    platform.build_product = BuildReferenceProduct;
  } else {
    throw ValueError(Concat("x is on ", Name(device), ", but must be on the CPU or a CUDA GPU"));
  }
  platform.staging = std::make_shared<Staging>();
  return platform;
}

Planner& PlannerFor(DLDevice device) {
  Planners& planners = PerProcess<Planners>();
  const std::lock_guard lock(planners.mutex);
  const auto found = planners.by_device.find(Name(device));
  if (found != planners.by_device.end()) return found->second;
  return planners.by_device.try_emplace(Name(device), AssemblePlatform(device)).first->second;
}

std::vector<Planner*> OpenPlanners() {
  Planners& planners = PerProcess<Planners>();
  const std::lock_guard lock(planners.mutex);
  std::vector<Planner*> open;
  open.reserve(planners.by_device.size());
  for (auto& [name, planner] : planners.by_device) open.push_back(&planner);
  return open;
}

Environment EnvironmentOf(DLDevice device) { return PlannerFor(device).device().environment(); }

Report Explain(const Problem& problem, DLDevice device) {
  return DecisionFor(problem, device).report;
}

Report Tune(const Problem& problem, DLDevice device) {
  return DecisionFor(problem, device, /*resume=*/true).report;
}

std::vector<Report> Reports() {
  std::vector<Report> reports;
  for (Planner* planner : OpenPlanners()) {
    for (Report& report : planner->History()) reports.push_back(std::move(report));
  }
  return reports;
}

CheckResult Check(const Problem& problem, DLDevice device, uint64_t seed) {
  const Decision decision = DecisionFor(problem, device);
  // Tuning verified on seed 0, so this is other data.
  const Verdict verdict = Verify(*PlannerFor(device).device().OpenProfiler(), problem,
                                 *decision.plan, decision.traits, {seed + 1, kProductsForCheck});
  return {decision.report, verdict.compared, verdict.relative_error, verdict.mismatch};
}

}  // namespace tvm_cudnn
