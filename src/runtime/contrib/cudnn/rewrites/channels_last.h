#ifndef TVM_CUDNN_REWRITES_CHANNELS_LAST_H_
#define TVM_CUDNN_REWRITES_CHANNELS_LAST_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Runs a channels-first problem between transposes, since tensor cores want channels last.
class ChannelsLast : public Rewrite {
 public:
  std::string name() const override { return "channels_last"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_CHANNELS_LAST_H_
