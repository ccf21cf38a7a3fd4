#ifndef TVM_CUDNN_KERNELS_JIT_TENSOR_MAP_H_
#define TVM_CUDNN_KERNELS_JIT_TENSOR_MAP_H_

#include <cuda.h>

#include "kernels/families/family.h"

namespace tvm_cudnn {

/// What TMA needs to know of an operand with 16-bit elements.
class TensorMap {
 public:
  explicit TensorMap(const TensorMapSpec& spec);

  CUtensorMap For(const Operands& operands) const;

 private:
  TensorMapSpec spec_;
  CUtensorMap map_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_TENSOR_MAP_H_
