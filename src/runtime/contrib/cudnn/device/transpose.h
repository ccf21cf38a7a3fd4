#ifndef TVM_CUDNN_DEVICE_TRANSPOSE_H_
#define TVM_CUDNN_DEVICE_TRANSPOSE_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

/// An axis of a copy, with its strides in the source and the target.
template <typename Index>
struct CopyAxis {
  Index extent, from, to;
};

/// LaunchCopy's form for two sides that are each contiguous along another axis. It goes through
/// shared memory, so that both are coalesced. `axes` are in elements, the target's innermost first.
/// Says whether the copy is of that kind, and so was launched.
bool LaunchTranspose(DType dtype, std::vector<CopyAxis<int64_t>> axes, const void* source,
                     void* target, cudaStream_t stream);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_TRANSPOSE_H_
