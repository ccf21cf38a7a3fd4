#ifndef TVM_CUDNN_BACKENDS_CUDA_BACKENDS_H_
#define TVM_CUDNN_BACKENDS_CUDA_BACKENDS_H_

#include <memory>

#include "device/cuda_device.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// cuDNN's execution plans, with the epilogue fused.
std::shared_ptr<const Backend> NewGraphBackend(CudaDevice& device);

/// cuDNN's numbered algorithms.
std::shared_ptr<const Backend> NewClassicBackend(CudaDevice& device);

/// 1x1 convolutions as cuBLASLt's matrix products.
std::shared_ptr<const Backend> NewGemmBackend(const CudaDevice& device);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_CUDA_BACKENDS_H_
