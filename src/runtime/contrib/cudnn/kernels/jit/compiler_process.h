#ifndef TVM_CUDNN_KERNELS_JIT_COMPILER_PROCESS_H_
#define TVM_CUDNN_KERNELS_JIT_COMPILER_PROCESS_H_

#include <optional>
#include <string>
#include <vector>

#include "kernels/jit/cubin.h"

namespace tvm_cudnn {

/// CompileToCubin in a process of its own. NVRTC's front end serves one thread of a process at a
/// time, which would leave most cores idle. Nothing if that process does not give a cubin.
std::optional<std::string> CompileInAnotherProcess(const std::string& source,
                                                   const std::vector<EmbeddedFile>& headers,
                                                   const std::vector<std::string>& options);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_COMPILER_PROCESS_H_
