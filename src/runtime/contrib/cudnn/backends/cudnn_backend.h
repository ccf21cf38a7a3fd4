#ifndef TVM_CUDNN_BACKENDS_CUDNN_BACKEND_H_
#define TVM_CUDNN_BACKENDS_CUDNN_BACKEND_H_

#include "plan/backend.h"

namespace tvm_cudnn {

/// What is known of cuDNN, for either of its APIs. It calls no library, so that it is tested
/// without one.
class CudnnBackend : public Backend {
 public:
  enum class Api { kGraph, kClassic };

  explicit CudnnBackend(Api api) : api_(api) {}

  std::string name() const override { return api_ == Api::kGraph ? "graph" : "classic"; }
  std::optional<std::string> Restriction(const Problem& problem, const Traits& traits,
                                         const Settings& settings,
                                         const Environment& environment) const override;
  const std::vector<DenyRule>& errata() const override;
  int DepthwiseRank(const Problem& problem, const Problem& inner) const override;
  bool IsSlowToList() const override { return api_ == Api::kGraph; }
  std::vector<PlanId> PlansOfAlgorithm(int algo) const override;

 private:
  Api api_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_CUDNN_BACKEND_H_
