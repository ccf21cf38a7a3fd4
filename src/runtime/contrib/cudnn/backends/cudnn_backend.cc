#include "backends/cudnn_backend.h"

#include <algorithm>
#include <cmath>

#include "settings/versions.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

bool SupportsWinogradNonfused(const Version& cudnn, const Problem& problem) {
  // Early versions overflow a 32-bit byte count in the transformed tensor.
  const double bytes = std::ceil(static_cast<double>(problem.n) / 16) *
                       static_cast<double>(std::max(problem.c, problem.k)) *
                       static_cast<double>(Product(problem.size)) * 4;
  return Supports(cudnn, Feature::kUnguardedWinogradNonfused) || bytes < 0x1p31;
}

// cuDNN has dedicated depthwise kernels for these shapes only.
bool SuitsGroupedEngines(const Problem& problem) {
  const int64_t side = problem.filter.front();
  return problem.c == problem.k && problem.filter == Dims{side, side} && side % 2 == 1 && side <= 7;
}

}  // namespace

std::optional<std::string> CudnnBackend::Restriction(const Problem& problem, const Traits& traits,
                                                     const Settings& settings,
                                                     const Environment& environment) const {
  const Version& cudnn = environment.cudnn;
  if (traits.winograd_nonfused &&
      !IsOn(settings.winograd_nonfused, SupportsWinogradNonfused(cudnn, problem))) {
    return "is non-fused Winograd, and winograd_nonfused is off";
  }
  if (traits.winograd_nonfused && problem.dtype == DType::kFloat16 && !settings.reduced_precision) {
    return "keeps its transforms in float16, which may overflow, and reduced_precision is off";
  }
  if (traits.runtime_compiled &&
      !IsOn(settings.runtime_fusion, Supports(cudnn, Feature::kRuntimeFusion))) {
    return "compiles at run time, and runtime_fusion is off";
  }
  const auto needs = [&](std::string_view what, Feature feature) {
    return Concat(what, " needs cuDNN ", VersionText(FirstVersionWith(feature)));
  };
  if (api_ == Api::kGraph && !Supports(cudnn, Feature::kGraphBackend)) {
    return needs("the graph backend", Feature::kGraphBackend);
  }
  if (!Supports(cudnn, Feature::kLargeTensors) && LargestOperand(problem) > INT32_MAX) {
    return needs("a tensor of 2^31 elements or more", Feature::kLargeTensors);
  }
  return std::nullopt;
}

int CudnnBackend::DepthwiseRank(const Problem& problem, const Problem& inner) const {
  if (!inner.epilogue.empty()) return 2;
  return SuitsGroupedEngines(problem) ? -1 : 1;
}

std::vector<PlanId> CudnnBackend::PlansOfAlgorithm(int algo) const {
  if (api_ != Api::kClassic) return {};
  return {{name(), std::to_string(algo), {{"tensor_ops", 1}}},
          {name(), std::to_string(algo), {{"tensor_ops", 0}}}};
}

}  // namespace tvm_cudnn
