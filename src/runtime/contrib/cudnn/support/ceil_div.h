#ifndef TVM_CUDNN_SUPPORT_CEIL_DIV_H_
#define TVM_CUDNN_SUPPORT_CEIL_DIV_H_

#include <cstdint>

namespace tvm_cudnn {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_CEIL_DIV_H_
