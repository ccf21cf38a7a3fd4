// Chooses the plans of a model's problems side by side: while one is timed, others compile.
#include "registry/choose_plans.h"

#include <algorithm>
#include <future>
#include <set>
#include <thread>

#include "problem/binding.h"
#include "registry/planners.h"
#include "support/interrupt.h"
#include "support/per_process.h"
#include "support/progress.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

// Each search compiles on every core, so a few keep the GPU busy.
constexpr unsigned kCoresPerSearch = 4;
constexpr unsigned kMostSearches = 4;
constexpr size_t kMostWorkloads = 256;
constexpr std::chrono::milliseconds kPoll(50);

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
  std::atomic<size_t> next{0};
  std::atomic<size_t> done{0};
  std::atomic<bool> stopped{false};
  const auto work = [&] {
    try {
      for (size_t i = next++; i < requests.size() && !stopped; i = next++, ++done) {
        planner.Get(requests[i]);
      }
    } catch (...) {
      stopped = true;
      throw;
    }
  };
  std::vector<std::future<void>> searches(
      std::min(std::thread::hardware_concurrency() / kCoresPerSearch + 1, kMostSearches));
  for (auto& search : searches) search = std::async(std::launch::async, work);
  try {
    Progress progress("choosing plans", requests.size());
    for (auto& search : searches) {
      while (search.wait_for(kPoll) != std::future_status::ready) {
        CheckInterrupt();
        progress.Show(done);
      }
    }
  } catch (const Interrupted& interrupt) {
    // A signal reaches only this thread, and the others may be in a long search.
    if (interrupt.raised_by_host) InterruptAllThreads(true);
    for (auto& search : searches) search.wait();
    if (interrupt.raised_by_host) InterruptAllThreads(false);
    throw;
  }
  for (auto& search : searches) search.get();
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
