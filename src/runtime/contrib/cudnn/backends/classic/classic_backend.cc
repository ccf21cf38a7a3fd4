#include <algorithm>

#include "backends/classic/passes.h"
#include "backends/cuda_backends.h"
#include "backends/cudnn_backend.h"
#include "backends/cudnn_terms.h"
#include "plan/scratch.h"
#include "plan/timing_turn.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::array<std::string_view, 6> kFusable = {
    "bias",      "bias+residual",      "residual+bias",
    "bias+relu", "bias+residual+relu", "residual+bias+relu"};

// A letter for each algorithm of each pass: Plain, Atomic additions, Transform, Non-fused Winograd.
constexpr std::array<std::string_view, 3> kKinds = {"PPPPTTTN", "APTTTN", "APTATNT"};

int AlgorithmOf(Pass pass, const PlanId& id) {
  const int64_t number = ParseInteger(id.engine);
  if (number < 0 || number >= ClassicPass::Of(pass).algorithm_count()) {
    throw RuntimeError(Concat("there is no algorithm ", number));
  }
  return static_cast<int>(number);
}

bool UsesTensorOps(const PlanId& id) {
  const auto knob = id.knobs.find("tensor_ops");
  return knob != id.knobs.end() && knob->second != 0;
}

// Its padding is the same on both sides, which will do if that gives the same outputs.
bool HasEvenPadding(const Problem& problem) {
  Problem even = problem;
  even.pad_after = problem.pad_before;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (problem.size[axis] + 2 * problem.pad_before[axis] < FilterReach(problem, axis)) {
      return false;
    }
  }
  return even.OutputSize() == problem.OutputSize();
}

class ClassicPlan : public Plan {
 public:
  ClassicPlan(CudaDevice& device, const Problem& problem, const PlanId& id)
      : handles_(device.handles()),
        pass_(ClassicPass::Of(problem.pass)),
        descriptors_(problem, UsesTensorOps(id)),
        algorithm_(AlgorithmOf(problem.pass, id)),
        has_residual_(HasStep(problem, StepKind::kResidual)) {
    const bool identity = descriptors_.bias && problem.epilogue.back().kind != StepKind::kRelu;
    if (identity && algorithm_ != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) {
      throw RuntimeError("only algorithm 1 fuses a bias without a ReLU");
    }
    const HandlePool::Lease handle(handles_, cudaStreamPerThread);
    CheckStatus(pass_.QueryWorkspace({handle.get(), descriptors_}, algorithm_, &workspace_bytes_),
                "asking for the workspace");
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(workspace_bytes_); }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    const ClassicDescriptors& d = descriptors_;
    const HandlePool::Lease handle(handles_, stream);
    if (!d.bias) {
      return pass_.Run({handle.get(), d, operands, workspace, workspace_bytes_}, algorithm_);
    }
    CheckStatus(
        cudnnConvolutionBiasActivationForward(
            handle.get(), d.one, d.x.get(), operands[Role::kX], d.w.get(), operands[Role::kW],
            d.convolution.get(), static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
            workspace_bytes_, has_residual_ ? d.one : d.zero, d.y.get(),
            operands[has_residual_ ? Role::kResidual : Role::kY], d.bias.get(),
            operands[Role::kBias], d.activation.get(), d.y.get(), operands[Role::kY]),
        "cudnnConvolutionBiasActivationForward");
  }

 private:
  HandlePool& handles_;
  const ClassicPass& pass_;
  ClassicDescriptors descriptors_;
  int algorithm_;
  bool has_residual_;
  size_t workspace_bytes_ = 0;
};

class ClassicBackend : public CudnnBackend {
 public:
  explicit ClassicBackend(CudaDevice& device) : CudnnBackend(Api::kClassic), device_(device) {}

  std::optional<std::string> Refusal(const Problem& problem) const override {
    if (auto refusal = CudnnRefusal(problem)) return refusal;
    if (problem.dtype == DType::kFloat8) return "it has no FP8";
    if (!HasEvenPadding(problem)) return "it has no uneven padding";
    for (const Role role : RolesOf(problem)) {
      const TensorDesc tensor = Describe(problem, role);
      if (tensor.dtype != problem.dtype) return "it needs all operands in one type";
      if (tensor.elements() > INT32_MAX) return "its descriptors hold less than 2^31 elements";
    }
    if (!problem.epilogue.empty() &&
        (IsInteger(problem.dtype) || problem.dtype == DType::kFloat64 ||
         problem.pass != Pass::kForward ||
         std::count(kFusable.begin(), kFusable.end(), EpilogueText(problem.epilogue)) == 0)) {
      return "it cannot fuse this epilogue";
    }
    return std::nullopt;
  }

  std::vector<Offer> List(const Problem& problem, const Query& query) const override {
    const GuestScope scope(device_.ordinal());
    const bool first_tier = query.tier == Tier::kHeuristic;
    const bool tensor_ops = query.tensor_ops && first_tier;
    const ClassicDescriptors descriptors(problem, tensor_ops);
    // cudnnFind times only the bare convolution, whose ranking says little about the fused one.
    const bool find = query.may_time && first_tier && problem.epilogue.empty();
    std::vector<Offer> offers;
    for (const auto& result :
         find ? Find(problem, descriptors, query) : Guess(problem, descriptors)) {
      const PlanId id{name(), Concat(result.algorithm), {{"tensor_ops", tensor_ops}}};
      Offer& offer = offers.emplace_back(Offer{id, Inspect(problem, id)});
      if (result.status != CUDNN_STATUS_SUCCESS) {
        offer.failure = Concat(find ? "cudnnFind: " : "cuDNN's heuristic: ",
                               cudnnGetErrorString(result.status));
      }
    }
    // An algorithm may be listed once for each math type, and the first listing counts.
    std::stable_partition(offers.begin(), offers.end(),
                          [](const Offer& offer) { return offer.failure.empty(); });
    return offers;
  }

  Traits Inspect(const Problem& problem, const PlanId& id) const override {
    const char kind =
        kKinds.at(static_cast<size_t>(problem.pass)).at(AlgorithmOf(problem.pass, id));
    Traits traits;
    traits.closed_source = true;
    traits.tensor_ops = UsesTensorOps(id);
    traits.transform = kind == 'T' || kind == 'N';
    traits.winograd_nonfused = kind == 'N';
    traits.nondeterministic = kind == 'A';
    // Atomic additions are in the output's type. For a 5x5 filter, non-fused Winograd leaves
    // float32 results with three good digits.
    traits.reduced_reduction = (kind == 'A' && problem.out_dtype != problem.accumulate) ||
                               (kind == 'N' && problem.filter.back() > 3);
    // Its kernel for a depthwise filter's gradient has errors of several float16 roundings.
    traits.reduced_reduction |= problem.pass == Pass::kBackwardFilter && problem.IsDepthwise() &&
                                problem.dtype == DType::kFloat16 &&
                                problem.accumulate != problem.dtype;
    return traits;
  }

  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& /*compiled*/) const override {
    const GuestScope scope(device_.ordinal());
    return std::make_unique<ClassicPlan>(device_, problem, id);
  }

 private:
  std::vector<ClassicResult> Guess(const Problem& problem, const ClassicDescriptors& d) const {
    const HandlePool::Lease handle(device_.handles(), cudaStreamPerThread);
    return ClassicPass::Of(problem.pass).Guess({handle.get(), d});
  }

  std::vector<ClassicResult> Find(const Problem& problem, const ClassicDescriptors& d,
                                  const Query& query) const {
    const ClassicPass& pass = ClassicPass::Of(problem.pass);
    const FileLock turn = TakeTurnToTime(device_);
    const auto profiler = device_.OpenProfiler();
    const Scratch scratch(*profiler, problem, 0, Alignment::kGenerous);
    const GuardedBuffer workspace(*profiler, LargestWorkspace(pass, d, query.workspace_limit));
    std::vector<ClassicResult> results;
    profiler->Run([&](Stream stream) {
      const HandlePool::Lease handle(device_.handles(), stream);
      results = pass.Find({handle.get(), d, scratch.operands(), workspace.data(),
                           static_cast<size_t>(workspace.bytes())});
    });
    return results;
  }

  int64_t LargestWorkspace(const ClassicPass& pass, const ClassicDescriptors& d,
                           int64_t limit) const {
    const HandlePool::Lease handle(device_.handles(), cudaStreamPerThread);
    size_t largest = 0;
    for (int number = 0; number < pass.algorithm_count(); ++number) {
      size_t bytes = 0;
      const cudnnStatus_t status = pass.QueryWorkspace({handle.get(), d}, number, &bytes);
      if (status == CUDNN_STATUS_SUCCESS && bytes <= static_cast<size_t>(limit)) {
        largest = std::max(largest, bytes);
      }
    }
    return static_cast<int64_t>(largest);
  }

  CudaDevice& device_;
};

}  // namespace

std::shared_ptr<const Backend> NewClassicBackend(CudaDevice& device) {
  return std::make_shared<ClassicBackend>(device);
}

}  // namespace tvm_cudnn
