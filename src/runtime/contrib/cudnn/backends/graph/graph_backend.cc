#include "backends/cuda_backends.h"
#include "backends/cudnn_backend.h"
#include "backends/graph/engines.h"
#include "device/utility_kernels.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn {
namespace {

Descriptor LoadExecutionPlan(const std::string& compiled, cudnnHandle_t handle) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, compiled.c_str(),
           compiled.size() + 1)
      .Finalize("loading the compiled plan");
  return plan;
}

// Tuning builds from the id as well, so a stored plan is the very one that was timed and verified.
class GraphPlan : public Plan {
 public:
  GraphPlan(CudaDevice& device, cudnnHandle_t handle, const Problem& problem, const PlanId& id,
            const std::string& compiled)
      : device_(device),
        problem_(problem),
        id_(id),
        roles_(RolesOf(problem)),
        graph_(problem, handle),
        engine_(EngineOf(graph_, id)),
        config_(ConfigOf(engine_, id)),
        plan_(compiled.empty() ? BuildExecutionPlan(config_, handle)
                               : LoadExecutionPlan(compiled, handle)),
        workspace_bytes_(plan_.GetInteger(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)),
        runtime_compiled_(TraitsOf(engine_).runtime_compiled),
        needs_fence_(runtime_compiled_ && roles_.size() > 3 &&
                     device.environment().compute_capability[0] >= 9) {}

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    if (needs_fence_) LaunchFence(static_cast<cudaStream_t>(stream));
    const HandlePool::Lease handle(device_.handles(), stream);
    Execute(handle.get(), operands, workspace);
  }

  std::string Compiled() const override {
    if (!runtime_compiled_) return {};
    constexpr auto kAttribute = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    try {
      std::vector<char> text =
          plan_.Get<char>(kAttribute, CUDNN_TYPE_CHAR, plan_.Count(kAttribute, CUDNN_TYPE_CHAR));
      text.push_back('\0');
      return text.data();
    } catch (const RuntimeError&) {
      return {};  // Not every engine can be saved. Its id is enough to build it again.
    }
  }

 private:
  struct Call {
    Operands operands;
    void* workspace;
    Descriptor pack;
  };

  // An execution plan serves one thread at a time. A thread whose stream is full waits inside it,
  // and the others then go on with a spare, unless that would have to be compiled.
  void Execute(cudnnHandle_t handle, const Operands& operands, void* workspace) const {
    constexpr std::chrono::milliseconds kPatience(5);
    std::unique_lock lock(in_use_, std::try_to_lock);
    if (!lock && runtime_compiled_) lock.lock();
    if (lock || (!has_spare_ && lock.try_lock_for(kPatience))) {
      return ExecutePlan(handle, plan_, PackFor(operands, workspace));
    }
    Spare(handle).Execute(handle, operands, workspace);
  }

  // A compiled model calls with the same addresses each time.
  const Descriptor& PackFor(const Operands& operands, void* workspace) const {
    if (!last_ || last_->operands.items != operands.items || last_->workspace != workspace) {
      last_ = {operands, workspace, PackOperands(roles_, operands, workspace)};
    }
    return last_->pack;
  }

  const GraphPlan& Spare(cudnnHandle_t handle) const {
    const std::lock_guard lock(making_spare_);
    if (!spare_) {
      const GuestScope scope(device_.ordinal());
      spare_ = std::make_unique<GraphPlan>(device_, handle, problem_, id_, "");
      has_spare_ = true;
    }
    return *spare_;
  }

  CudaDevice& device_;
  Problem problem_;
  PlanId id_;
  std::vector<Role> roles_;
  OperationGraph graph_;
  Descriptor engine_;
  Descriptor config_;
  Descriptor plan_;
  int64_t workspace_bytes_;
  bool runtime_compiled_;
  // cuDNN 9.19's generated kernels start early, and read the epilogue's operands without waiting.
  bool needs_fence_;
  mutable std::timed_mutex in_use_;
  mutable std::optional<Call> last_;  // Guarded by in_use_.
  mutable std::mutex making_spare_;
  mutable std::unique_ptr<GraphPlan> spare_;
  mutable std::atomic<bool> has_spare_{false};
};

class GraphBackend : public CudnnBackend {
 public:
  explicit GraphBackend(CudaDevice& device) : CudnnBackend(Api::kGraph), device_(device) {}

  std::optional<std::string> Refusal(const Problem& problem) const override {
    return OperationGraph::Refusal(problem);
  }

  std::vector<Offer> List(const Problem& problem, const Query& query) const override {
    const GuestScope scope(device_.ordinal());
    const HandlePool::Lease handle(device_.handles(), cudaStreamPerThread);
    const OperationGraph graph(problem, handle.get());
    cudnnBackendHeurMode_t mode =
        query.mode == HeuristicMode::kA ? CUDNN_HEUR_MODE_A : CUDNN_HEUR_MODE_B;
    if (query.tier == Tier::kFallback) mode = CUDNN_HEUR_MODE_FALLBACK;
    std::vector<Offer> offers;
    for (const Descriptor& config : ProposeConfigs(graph, mode, query.enough)) {
      offers.push_back(OfferOf(config));
    }
    if (offers.empty()) throw RuntimeError("cuDNN's heuristic lists no engine");
    return offers;
  }

  Traits Inspect(const Problem& problem, const PlanId& id) const override {
    const GuestScope scope(device_.ordinal());
    const HandlePool::Lease handle(device_.handles(), cudaStreamPerThread);
    return TraitsOf(EngineOf(OperationGraph(problem, handle.get()), id));
  }

  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& compiled) const override {
    const GuestScope scope(device_.ordinal());
    const HandlePool::Lease handle(device_.handles(), cudaStreamPerThread);
    return std::make_unique<GraphPlan>(device_, handle.get(), problem, id, compiled);
  }

 private:
  CudaDevice& device_;
};

}  // namespace

std::shared_ptr<const Backend> NewGraphBackend(CudaDevice& device) {
  return std::make_shared<GraphBackend>(device);
}

}  // namespace tvm_cudnn
