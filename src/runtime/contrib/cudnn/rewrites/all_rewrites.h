#ifndef TVM_CUDNN_REWRITES_ALL_REWRITES_H_
#define TVM_CUDNN_REWRITES_ALL_REWRITES_H_

#include "rewrites/as_forward.h"
#include "rewrites/flatten_windows.h"
#include "rewrites/fold_patches.h"
#include "rewrites/overlap_add.h"
#include "rewrites/pad_channels.h"
#include "rewrites/relayout.h"
#include "rewrites/split_batch.h"
#include "rewrites/unfuse.h"

namespace tvm_cudnn {

/// Outermost first. Several need channels last, and folding may leave nothing to pad.
inline std::vector<std::shared_ptr<const Rewrite>> AllRewrites() {
  return {std::make_shared<SplitBatch>(),
          std::make_shared<Unfuse>(),
          std::make_shared<FlattenWindows>(),
          std::make_shared<OverlapAdd>(),
          std::make_shared<Relayout>(Layout::kChannelsLast),
          std::make_shared<AsForward>(),
          std::make_shared<Relayout>(Layout::kChannelsFirst),
          std::make_shared<FoldPatches>(),
          std::make_shared<PadChannels>()};
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REWRITES_ALL_REWRITES_H_
