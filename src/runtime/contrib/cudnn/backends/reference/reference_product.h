#ifndef TVM_CUDNN_BACKENDS_REFERENCE_REFERENCE_PRODUCT_H_
#define TVM_CUDNN_BACKENDS_REFERENCE_REFERENCE_PRODUCT_H_

#include "plan/backend.h"
#include "problem/batched_product.h"

namespace tvm_cudnn {

/// The product on the CPU, a row at a time, in float64.
std::unique_ptr<Plan> BuildReferenceProduct(const BatchedProduct& product,
                                            const Settings& settings);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_REFERENCE_REFERENCE_PRODUCT_H_
