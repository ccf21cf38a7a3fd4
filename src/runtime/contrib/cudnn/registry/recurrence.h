#ifndef TVM_CUDNN_REGISTRY_RECURRENCE_H_
#define TVM_CUDNN_REGISTRY_RECURRENCE_H_

#include <atomic>
#include <memory>
#include <string_view>

#include "registry/dispatch.h"
#include "tuning/policy.h"

namespace tvm_cudnn {

/// Counts the calls at a size that has no plan of its own, to tell when tuning it will pay.
class Recurrence {
 public:
  Recurrence(const CallOptions& options, TensorList tensors, const Policy& policy);

  /// Counts a call. True once: after a hundred that were a tenth or more of those that the layer
  /// had at such sizes.
  bool IsDue();
  bool was_due() const { return was_due_; }

 private:
  std::shared_ptr<std::atomic<int64_t>> layer_calls_;
  std::atomic<int64_t> last_look_;
  std::atomic<int64_t> calls_{0};
  std::atomic<bool> was_due_{false};
};

/// For a caller who HasOwnKernels, and a call that has no plan yet: whether the layer's sizes keep
/// changing, and this one has not recurred. Only the first such call of a layer is validated.
bool IsLeftToCaller(const CallOptions& options, TensorList tensors, const Policy& policy,
                    std::string_view signature, Stream stream);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_RECURRENCE_H_
