#ifndef TVM_CUDNN_KERNELS_JIT_CUBIN_H_
#define TVM_CUDNN_KERNELS_JIT_CUBIN_H_

#include <string>
#include <vector>

namespace tvm_cudnn {

/// A header that is held in memory.
struct EmbeddedFile {
  const char* name;
  const char* text;
};

/// Compiles with NVRTC, which needs no GPU. Throws RuntimeError, with the compiler's log.
std::string CompileToCubin(const std::string& source, const std::vector<EmbeddedFile>& headers,
                           const std::vector<std::string>& options);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_CUBIN_H_
