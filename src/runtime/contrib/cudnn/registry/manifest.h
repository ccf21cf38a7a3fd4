#ifndef TVM_CUDNN_REGISTRY_MANIFEST_H_
#define TVM_CUDNN_REGISTRY_MANIFEST_H_

#include <filesystem>
#include <string>
#include <vector>

#include "tvm_cudnn/settings.h"

namespace tvm_cudnn {

/// The part of a model folder's manifest.json that running the model needs.
struct Manifest {
  /// Throws ValueError unless the folder is whole, and of a format that this release reads.
  static Manifest Read(const std::filesystem::path& folder);

  std::string text;
  std::string device;  // "cpu" or "cuda".
  std::filesystem::path library;
  std::vector<std::string> input_names;
};

/// The changes under which the folder's model runs: its own store, which is not written if it
/// cannot be.
SettingValues SettingsFor(const std::filesystem::path& folder);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_MANIFEST_H_
