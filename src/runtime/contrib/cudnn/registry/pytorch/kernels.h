#ifndef TVM_CUDNN_REGISTRY_PYTORCH_KERNELS_H_
#define TVM_CUDNN_REGISTRY_PYTORCH_KERNELS_H_

#include <dlpack/dlpack.h>

namespace tvm_cudnn::pytorch {

/// Puts the plugin behind aten::convolution and aten::convolution_backward on one kind of device,
/// or takes it away. No other thread may be calling those. Throws RuntimeError.
void Route(DLDeviceType device, bool to_plugin);

}  // namespace tvm_cudnn::pytorch

#endif  // TVM_CUDNN_REGISTRY_PYTORCH_KERNELS_H_
