#ifndef TVM_CUDNN_REGISTRY_CUDA_PART_H_
#define TVM_CUDNN_REGISTRY_CUDA_PART_H_

#include "plan/platform.h"

namespace tvm_cudnn {

/// What the CUDA library gives the core, which loads it on first use.
struct CudaPart {
  /// Throws RuntimeError if there is no driver or no GPU.
  int (*count_devices)();
  int (*current_device)();

  /// The device and its backends.
  Platform (*open)(int ordinal);

  std::string (*compile_tvm_kernels)(const std::string& source, const Version& compute_capability);
};

/// Throws RuntimeError, which says what is missing, unless there is a GPU to use.
const CudaPart& LoadCudaPart();

/// A symbol of a library in the folder of the core, which is loaded for good. Throws RuntimeError.
const void* LoadBesideCore(const char* library, const char* symbol);

}  // namespace tvm_cudnn

extern "C" const tvm_cudnn::CudaPart tvm_cudnn_cuda_part;

#endif  // TVM_CUDNN_REGISTRY_CUDA_PART_H_
