#ifndef TVM_CUDNN_MODEL_H_
#define TVM_CUDNN_MODEL_H_

#include <tvm/ffi/container/tensor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tvm_cudnn {

/// A folder made by `tvm-cudnn compile`. It holds machine code, so trust it as you would a library.
/// Calls take turns, and share the model's buffers: use one Model for each stream.
class Model {
 public:
  using Tensor = tvm::ffi::Tensor;

  /// `ordinal` chooses the GPU. Throws ValueError or RuntimeError.
  explicit Model(const std::string& folder, int ordinal = 0);

  DLDevice device() const;
  std::vector<std::string> input_names() const;

  /// Inputs are dense, aligned to 64 bytes, and on `device()`, which becomes current. The work is
  /// enqueued on `stream`. Throws ValueError, TypeError or RuntimeError.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs, void* stream = nullptr);
  std::vector<Tensor> RunByName(const std::map<std::string, Tensor>& inputs,
                                void* stream = nullptr);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_MODEL_H_
