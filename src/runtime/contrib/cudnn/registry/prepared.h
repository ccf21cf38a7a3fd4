#ifndef TVM_CUDNN_REGISTRY_PREPARED_H_
#define TVM_CUDNN_REGISTRY_PREPARED_H_

#include <tvm/ffi/container/tensor.h>

#include <memory>
#include <mutex>
#include <vector>

#include "plan/device.h"
#include "tvm_cudnn/prepared.h"

namespace tvm_cudnn {

/// What plans have made of one filter whose values do not change.
class FilterForms {
 public:
  /// The forms of all a call's prepared filters.
  using List = std::vector<std::shared_ptr<FilterForms>>;

  /// Runs a plan whose `prepared_bytes` are not zero. What it makes stays with the first filter.
  static void Execute(const List& filters, Device& device, const std::shared_ptr<const Plan>& plan,
                      Operands operands, Stream stream);

 private:
  struct Form {
    std::weak_ptr<const Plan> plan;  // Work that is under way, and a graph, keep their plan alive.
    std::shared_ptr<char> memory;
    std::vector<std::weak_ptr<FilterForms>> filters;
  };

  std::mutex mutex_;
  std::vector<Form> forms_;
};

/// Null unless the tensor begins where a PreparedFilter or a living constant does. Such memory
/// cannot change, so its address stands for its values.
std::shared_ptr<FilterForms> FormsOf(const DLTensor& filter);

/// Takes the caller's word that the tensor's values stay as they are for as long as it lives.
void AdoptConstant(const tvm::ffi::Tensor& filter);

/// Frees the forms of constants that are gone.
void ForgetDeadConstants();

/// A tensor that keeps the handle alive.
tvm::ffi::Tensor AsTensor(const PreparedFilter& filter);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_PREPARED_H_
