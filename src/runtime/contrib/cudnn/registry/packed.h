#ifndef TVM_CUDNN_REGISTRY_PACKED_H_
#define TVM_CUDNN_REGISTRY_PACKED_H_

#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <forward_list>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/backend.h"

namespace tvm_cudnn {

/// Reads a packed call's arguments in order. A missing or mistyped one is a TypeError that names
/// it.
class Arguments {
 public:
  explicit Arguments(tvm::ffi::PackedArgs args) : args_(args) {}

  int remaining() const { return args_.size() - next_; }

  int64_t Integer(std::string_view name);
  double Number(std::string_view name);
  const DLTensor* Tensor(std::string_view name);

  /// A tensor, or with a shape before it, what ViewOf makes of the two.
  const DLTensor* View(std::string_view name, std::string_view name_if_last = {});

  /// The next argument, if it is a tensor with an owner. It stays the next.
  std::optional<tvm::ffi::Tensor> PeekTensor() const;

  /// Among the remaining arguments.
  int CountTensors() const;

  /// Valid until the call returns. A data type stands for its name.
  std::string_view Text(std::string_view name);

  /// An opaque pointer to host int32 values.
  int32_t* Pointer(std::string_view name);

  /// Throws if any argument is left.
  void Finish() const;

 private:
  const tvm::ffi::AnyView& Next(std::string_view name);

  template <typename T>
  T Take(std::string_view name, std::string_view kind);

  tvm::ffi::PackedArgs args_;
  int next_ = 0;
  std::forward_list<std::pair<tvm::ffi::Shape, DLTensor>> views_;
};

/// The stream that the caller has made current for the tensor's device.
Stream CurrentStream(const DLTensor& tensor);

struct PackedFunction {
  std::string name;
  std::function<tvm::ffi::Any(Arguments&)> body;
};

/// Replaces any function of that name. Its errors keep their kind, and begin with the name.
void Register(const PackedFunction& function);

/// The `tvm.contrib.cudnn.*` functions.
std::vector<PackedFunction> UpstreamFunctions();

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_PACKED_H_
