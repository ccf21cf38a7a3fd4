#ifndef TVM_CUDNN_TUNING_EMPTY_INPUT_H_
#define TVM_CUDNN_TUNING_EMPTY_INPUT_H_

#include "tuning/decision.h"

namespace tvm_cudnn {

/// The plan of a problem whose x has no elements. Every sum is zero, so no backend is needed.
Decision DecideEmptyInput(const Problem& problem, Device& device);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_EMPTY_INPUT_H_
