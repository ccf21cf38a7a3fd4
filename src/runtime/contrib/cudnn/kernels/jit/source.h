#ifndef TVM_CUDNN_KERNELS_JIT_SOURCE_H_
#define TVM_CUDNN_KERNELS_JIT_SOURCE_H_

#include <map>
#include <string>
#include <vector>

#include "kernels/families/family.h"

namespace tvm_cudnn {

/// The struct that a kernel's template takes.
struct KernelConfig {
  std::map<std::string, std::string> types;
  Constants constants;
  std::vector<KernelConfig> earlier = {};  // Of a chain. It names the `First` and the `Previous`.
};

/// The source of the kernel `entry`, which calls `launch.kernel<Config>::Run` with parameters of
/// these types.
std::string EntrySource(const std::string& entry, KernelConfig config, const Launch& launch,
                        const std::vector<std::string>& parameters);

/// Changes with the source and with every file that it may include.
std::string Fingerprint(const std::string& source);

/// A cubin. It needs no GPU. Throws RuntimeError with the compiler's log.
std::string CompileKernel(const std::string& source, const Version& compute_capability,
                          bool needs_wgmma = false);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_SOURCE_H_
