#ifndef TVM_CUDNN_REWRITES_PAD_CHANNELS_H_
#define TVM_CUDNN_REWRITES_PAD_CHANNELS_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// Pads the channels of each pixel with zeros to whole 16-byte vectors, which the fast tensor-core
/// engines need.
class PadChannels : public Rewrite {
 public:
  std::string name() const override { return "pad_channels"; }
  std::optional<Problem> Apply(const Problem& problem) const override;
  std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                             Device& device) const override;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_PAD_CHANNELS_H_
