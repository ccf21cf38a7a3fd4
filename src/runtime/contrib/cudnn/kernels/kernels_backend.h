#ifndef TVM_CUDNN_KERNELS_KERNELS_BACKEND_H_
#define TVM_CUDNN_KERNELS_KERNELS_BACKEND_H_

#include <memory>

#include "device/cuda_device.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// This project's own kernels.
std::shared_ptr<const Backend> NewKernelsBackend(CudaDevice& device);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_KERNELS_BACKEND_H_
