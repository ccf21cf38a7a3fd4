#ifndef TVM_CUDNN_REWRITES_RELAYOUT_H_
#define TVM_CUDNN_REWRITES_RELAYOUT_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Runs a problem in the other layout, between transposes. The libraries' tensor-core kernels want
/// channels last, and a large depthwise filter wants channels first.
class Relayout : public Rewrite {
 public:
  explicit Relayout(Layout to) : to_(to) {}

  std::string name() const override {
    return to_ == Layout::kChannelsLast ? "channels_last" : "channels_first";
  }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;

 private:
  Layout to_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_RELAYOUT_H_
