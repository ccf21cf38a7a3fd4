#ifndef TVM_CUDNN_TUNING_POLICY_H_
#define TVM_CUDNN_TUNING_POLICY_H_

#include <memory>
#include <string>

#include "settings/settings.h"
#include "tuning/denylist.h"

namespace tvm_cudnn {

/// Settings, with the denylist file that they name as it was when they were given.
struct Policy {
  /// The same settings and rules give the same policy, unless very many others came in between.
  /// Throws ValueError if the denylist cannot be read.
  static std::shared_ptr<const Policy> Of(const Settings& settings);

  /// This thread's, which lasts until the thread sees other settings. Throws ValueError if the
  /// environment holds a bad setting.
  static const Policy& Current();

  Settings settings;
  std::string rules;  // The text of the denylist file.
  Denylist denylist;
  uint64_t id;  // Never reused, as an address may be.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_POLICY_H_
