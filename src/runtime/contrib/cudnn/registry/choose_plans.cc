// Chooses the plans of a model's problems side by side: while one is timed, others compile.
#include "registry/choose_plans.h"

#include <algorithm>
#include <set>

#include "problem/binding.h"
#include "registry/planners.h"
#include "support/per_process.h"
#include "support/progress.h"
#include "support/side_by_side.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostWorkloads = 256;

struct Chosen {};

}  // namespace

void ChoosePlans(const std::vector<Problem>& problems, DLDevice device, bool may_borrow) {
  const Policy& policy = Policy::Current();
  Planner& planner = PlannerFor(device);
  std::set<std::string> seen;
  std::vector<Request> requests;
  for (const Problem& problem : problems) {
    problem.Validate();
    Request request{problem, &policy};
    request.may_borrow = may_borrow;
    if (seen.insert(problem.ToString()).second) requests.push_back(request);
  }
  Progress progress("choosing plans", requests.size());
  SideBySide(
      requests.size(), [&](size_t i) { planner.Get(requests[i]); },
      [&](size_t done) { progress.Show(done); });
}

void ChoosePlansOnce(std::string_view workload, DLDevice device, Stream stream) {
  const Policy& policy = Policy::Current();
  std::string key = Concat(policy.id, " ", Name(device), " ");
  key += workload;
  auto& chosen = PerProcess<BoundedCache<Chosen>>();
  if (chosen.Find(key) || PlannerFor(device).device().IsCapturing(stream)) return;
  std::vector<Problem> problems;
  for (const Layer& layer : ParseWorkload(workload, "workload")) problems.push_back(layer.problem);
  // The cache would forget any more before their calls.
  problems.resize(std::min<size_t>(problems.size(), policy.settings.cached_plans));
  try {
    ChoosePlans(problems, device);
  } catch (const DeviceFault&) {
    throw;
  } catch (const RuntimeError& error) {
    policy.settings.Log(LogLevel::kDebug, error.what());
  }
  chosen.Add(key, std::make_shared<Chosen>(), kMostWorkloads);
}

}  // namespace tvm_cudnn
