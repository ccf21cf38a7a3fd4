#ifndef TVM_CUDNN_PROBLEM_PADDING_H_
#define TVM_CUDNN_PROBLEM_PADDING_H_

#include "problem/anywhere.h"
#include "tvm_cudnn/pad_mode.h"

namespace tvm_cudnn {

/// The position in an axis of x that a padded one repeats. Beyond the padding, it is any in x.
template <typename Index>
TVM_CUDNN_ANYWHERE Index Repeated(PadMode mode, Index at, Index size) {
  if (mode == PadMode::kReflect) at = at < 0 ? -at : at < size ? at : 2 * size - 2 - at;
  if (mode == PadMode::kCircular) at = at < 0 ? at + size : at < size ? at : at - size;
  return at < 0 ? 0 : at < size ? at : size - 1;
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_PADDING_H_
