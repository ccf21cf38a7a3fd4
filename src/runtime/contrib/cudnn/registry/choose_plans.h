#ifndef TVM_CUDNN_REGISTRY_CHOOSE_PLANS_H_
#define TVM_CUDNN_REGISTRY_CHOOSE_PLANS_H_

#include <dlpack/dlpack.h>

#include <string_view>

#include "plan/backend.h"

namespace tvm_cudnn {

/// What a compiled model calls first. It does nothing during a capture or a second time. A problem
/// with no plan is left to its own call, which may lie in a branch that never runs.
void ChoosePlansOnce(std::string_view workload, DLDevice device, Stream stream);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_CHOOSE_PLANS_H_
