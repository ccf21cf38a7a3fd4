#ifndef TVM_CUDNN_DEVICE_UTILITY_KERNELS_H_
#define TVM_CUDNN_DEVICE_UTILITY_KERNELS_H_

#include <cuda_runtime_api.h>

#include "plan/device.h"

namespace tvm_cudnn {

/// The kernels behind the methods of Device and Profiler that have like names.
void LaunchFill(void* data, int64_t count, const SeededValues& values, cudaStream_t stream);
void LaunchLateWrite(const Inputs& inputs, cudaStream_t stream);
void LaunchCopy(const TensorDesc& from, const void* source, const TensorDesc& to, void* target,
                cudaStream_t stream);
void LaunchResize(const Resizing& resizing, const void* source, void* target, cudaStream_t stream);
void LaunchEpilogue(const FlatEpilogue& epilogue, const Sums& sums, const Operands& operands,
                    cudaStream_t stream);
void LaunchSummarize(const FlatStatistics& statistics, const void* y, int gap, void* output,
                     void* workspace, cudaStream_t stream);
void LaunchResample(const FlatResampling& resampling, const void* input, void* output,
                    cudaStream_t stream);
void LaunchSoftmax(const Softmax& softmax, const void* x, void* y, cudaStream_t stream);

/// LaunchEpilogue's form for a prologue with a norm.
void LaunchNormalize(const FlatEpilogue& prologue, const Sums& x, const Operands& operands,
                     cudaStream_t stream);

/// Replaces each of the first `samples` words, an offset, with the bits of that element, and adds
/// the census to the word after them.
void LaunchInspect(DType dtype, const void* data, int64_t count, int64_t* words, int64_t samples,
                   cudaStream_t stream);

/// An empty kernel, after which no kernel overlaps the earlier ones by a dependent launch.
void LaunchFence(cudaStream_t stream);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_UTILITY_KERNELS_H_
