#ifndef TVM_CUDNN_KERNELS_ATTENTION_ATTENTION_H_
#define TVM_CUDNN_KERNELS_ATTENTION_ATTENTION_H_

#include "kernels/jit/loaded_kernel.h"
#include "problem/batched_product.h"
#include "support/bounded_cache.h"

namespace tvm_cudnn {

/// Builds plans for attention in one kernel. Lengths and strides are run-time values, so layers
/// with like heads share a compilation.
class FusedAttention {
 public:
  explicit FusedAttention(Environment gpu) : gpu_(std::move(gpu)) {}

  /// Null unless the product is 16-bit attention with small heads, whose channels are contiguous.
  std::unique_ptr<Plan> Build(const BatchedProduct& product);

 private:
  Environment gpu_;
  BoundedCache<const std::string> cubins_;  // By source.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_ATTENTION_ATTENTION_H_
