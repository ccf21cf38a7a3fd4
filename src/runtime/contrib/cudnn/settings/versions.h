#ifndef TVM_CUDNN_SETTINGS_VERSIONS_H_
#define TVM_CUDNN_SETTINGS_VERSIONS_H_

#include <string>
#include <string_view>

#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

/// What a version of cuDNN can be trusted with.
enum class Feature {
  kTensorOps,
  kUnguardedWinogradNonfused,
  kGraphBackend,
  kRuntimeFusion,
  kLargeTensors,  // Over 2^31 elements.
};

Version FirstVersionWith(Feature feature);

/// `cudnn` is the loaded library's version, which may differ from the header's.
inline bool Supports(const Version& cudnn, Feature feature) {
  return cudnn >= FirstVersionWith(feature);
}

std::string VersionText(const Version& version);

/// Reads "9", "9.1" or "9.1.2". The parts that are left out become `rest`. Throws ValueError.
Version ParseVersion(std::string_view text, int rest = 0);

/// cuBLAS and cuDNN pack a version as major * 10000 + minor * 100 + patch. Their older releases,
/// whose numbers are all below 90000, have major * 1000.
Version UnpackVersion(int64_t packed);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SETTINGS_VERSIONS_H_
