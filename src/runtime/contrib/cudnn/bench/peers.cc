#include "bench/peers.h"

#include <future>
#include <set>

#include "device/cuda_device.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tvm_cudnn::bench {
namespace {

using Builds = std::vector<std::pair<Offer, std::future<std::unique_ptr<Plan>>>>;

// Our own workspace_limit_mb does not bind a peer.
constexpr int64_t kWorkspaceLimit = int64_t{4} << 30;

// Heuristics list configurations that turn out not to support the problem.
Lineup Collect(Builds builds) {
  Lineup lineup;
  std::string failure = "it lists no plan";
  for (auto& build : builds) {
    CheckInterrupt();
    // A peer is not held to our rule on precision, and not all of them declare theirs.
    build.first.traits.reduced_reduction = true;
    const auto add = [&] { lineup.entrants.push_back({build.first, build.second.get()}); };
    failure = FailureOf(add).value_or(failure);
  }
  if (lineup.entrants.empty()) throw RuntimeError(failure);
  return lineup;
}

Lineup BuildAll(const Backend& backend, const Problem& problem, const std::vector<Offer>& offers) {
  Builds builds;
  for (const Offer& offer : offers) {
    builds.emplace_back(offer, std::async(std::launch::deferred, [&] {
                          if (!offer.failure.empty()) throw RuntimeError(offer.failure);
                          return backend.Build(problem, offer.id, "");
                        }));
  }
  return Collect(std::move(builds));
}

Lineup Upstream(const Platform& platform, const Problem& problem) {
  if (problem.pass != Pass::kForward && (problem.rank() == 3 || !problem.epilogue.empty())) {
    return {{}, "its backward passes are 2-D and fuse nothing"};
  }
  if (problem.rank() == 3 && !problem.epilogue.empty()) return {{}, "it fuses nothing in 3-D"};
  if (problem.rank() == 3 && problem.layout == Layout::kChannelsLast) {
    return {{}, "it has no channels-last 3-D convolution"};
  }
  const Backend& classic = Named(platform.backends, "classic");
  if (auto refusal = classic.Refusal(problem)) return {{}, refusal};
  Problem plain = problem;
  plain.epilogue.clear();
  Query query;
  query.may_time = true;
  query.workspace_limit = kWorkspaceLimit;
  return BuildAll(classic, problem, {classic.List(plain, query).at(0)});
}

Lineup Cublaslt(const Platform& platform, const Problem& problem) {
  const Backend& gemm = Named(platform.backends, "gemm");
  if (auto refusal = gemm.Refusal(problem)) return {{}, refusal};
  Query query;
  query.workspace_limit = kWorkspaceLimit;
  return BuildAll(gemm, problem, gemm.List(problem, query));
}

Lineup Cudnn(CudaDevice& device, const Problem& problem) {
  if (auto refusal = OperationGraph::Refusal(problem)) return {{}, refusal};
  const GuestScope scope(device.ordinal());
  const HandlePool::Lease handle(device.handles(), cudaStreamPerThread);
  const auto graph = std::make_shared<const OperationGraph>(problem, handle.get());
  std::vector<Descriptor> configs = ProposeConfigs(*graph, CUDNN_HEUR_MODE_A);
  if (configs.empty()) configs = ProposeConfigs(*graph, CUDNN_HEUR_MODE_FALLBACK);
  std::set<std::string> seen;
  Builds builds;
  for (Descriptor& config : configs) {
    const Offer offer = OfferOf(config);
    if (!seen.insert(offer.id.ToString()).second) continue;
    builds.emplace_back(offer, std::async(std::launch::async, [&]() -> std::unique_ptr<Plan> {
                          const GuestScope thread_scope(device.ordinal());
                          return std::make_unique<CudnnPlan>(device.handles(), problem, graph,
                                                             std::move(config));
                        }));
  }
  return Collect(std::move(builds));
}

}  // namespace

CudnnPlan::CudnnPlan(HandlePool& handles, const Problem& problem,
                     std::shared_ptr<const OperationGraph> graph, Descriptor config)
    : handles_(handles),
      roles_(RolesOf(problem)),
      graph_(std::move(graph)),
      config_(std::move(config)),
      plan_(BuildExecutionPlan(config_, HandlePool::Lease(handles, nullptr).get())) {}

int64_t CudnnPlan::workspace_bytes() const {
  return plan_.GetInteger(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
}

void CudnnPlan::Run(const Operands& operands, void* workspace, Stream stream) const {
  Execute(HandlePool::Lease(handles_, stream).get(), operands, workspace);
}

void CudnnPlan::Execute(cudnnHandle_t handle, const Operands& operands, void* workspace) const {
  ExecutePlan(handle, plan_, PackOperands(roles_, operands, workspace));
}

Lineup LineupOf(const std::string& peer, const Platform& platform, const Problem& problem) {
  if (peer == "upstream") return Upstream(platform, problem);
  if (peer == "cudnn") return Cudnn(static_cast<CudaDevice&>(*platform.device), problem);
  if (peer == "cublaslt") return Cublaslt(platform, problem);
  throw ValueError("there is no peer " + Quote(peer));
}

}  // namespace tvm_cudnn::bench
