#include "tuning/filters.h"

#include "settings/versions.h"

namespace tvm_cudnn {

bool AllowsTensorOps(const Settings& settings, const Environment& environment, DType dtype) {
  const bool by_version = Supports(environment.cudnn, Feature::kTensorOps);
  return IsOn(settings.tensor_ops, by_version) &&
         (dtype != DType::kFloat32 || IsOn(settings.allow_tf32, by_version));
}

std::optional<std::string> FilterReason(const Candidate& candidate, const Settings& settings,
                                        const Environment& environment) {
  const Traits& traits = candidate.traits;
  const Problem& problem = candidate.inner;
  if (!settings.backends.Contains(candidate.id.backend)) return "backends leaves it out";
  if (traits.tensor_ops && !AllowsTensorOps(settings, environment, problem.dtype)) {
    return AllowsTensorOps(settings, environment, DType::kFloat16)
               ? "rounds float32 to TF32, and allow_tf32 is off"
               : "uses tensor cores, and tensor_ops is off";
  }
  if (traits.nondeterministic && settings.deterministic) return "is not deterministic";
  if (traits.down_converts && !settings.reduced_precision) {
    return "down-converts its inputs, and reduced_precision is off";
  }
  if (traits.reduced_reduction && !settings.reduced_precision) {
    return "reduces below the accumulator's precision, and reduced_precision is off";
  }
  return candidate.backend->Restriction(problem, traits, settings, environment);
}

}  // namespace tvm_cudnn
