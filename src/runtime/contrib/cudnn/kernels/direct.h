#ifndef TVM_CUDNN_KERNELS_DIRECT_H_
#define TVM_CUDNN_KERNELS_DIRECT_H_

#include <memory>

#include "plan/backend.h"

namespace tvm_cudnn {

/// A thread for each output, or a warp or block for each element of a filter's gradient. It serves
/// every problem, and is fast only where sums are short.
std::unique_ptr<Plan> BuildDirect(const Problem& problem);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_DIRECT_H_
