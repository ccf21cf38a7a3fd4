#ifndef TVM_CUDNN_REGISTRY_PYTORCH_LAYER_H_
#define TVM_CUDNN_REGISTRY_PYTORCH_LAYER_H_

#include <initializer_list>

#include "registry/pytorch/abi.h"
#include "tvm_cudnn/problem.h"

namespace tvm_cudnn::pytorch {

/// The arguments that both of PyTorch's operators have after their tensors.
struct Window {
  Dims stride, padding, dilation;
  bool transposed;
  Dims output_padding;
  int64_t groups;
};

/// A convolution of PyTorch's, on the plugin. A result is null where PyTorch should compute it, or
/// should say what is wrong.
class Layer {
 public:
  Layer(const Abi& abi, const Tensor& input, const Tensor& weight, const Window& window);

  /// `bias` may be null.
  Abi::Handle Output(const Tensor* bias) const;
  Abi::Handle InputGradient(const Tensor& output_gradient) const;
  Abi::Handle WeightGradient(const Tensor& output_gradient) const;

 private:
  Abi::Handle Run(Pass pass, std::initializer_list<std::optional<DLTensor>> inputs,
                  const int64_t* shape) const;

  const Abi& abi_;
  const Tensor& tensor_;
  const Window& window_;
  std::optional<DLTensor> input_, weight_;
  bool is_supported_;
};

}  // namespace tvm_cudnn::pytorch

#endif  // TVM_CUDNN_REGISTRY_PYTORCH_LAYER_H_
