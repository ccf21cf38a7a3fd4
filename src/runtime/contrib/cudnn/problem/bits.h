#ifndef TVM_CUDNN_PROBLEM_BITS_H_
#define TVM_CUDNN_PROBLEM_BITS_H_

#include <cstdint>

#include "problem/dtype.h"

namespace tvm_cudnn {

/// Elements that move in one load or store.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount < kFullAlignment ? sizeof(T) * kCount : kFullAlignment) Packet {
  T items[kCount];
};

/// Calls `body` with an unsigned integer as wide as `dtype`.
template <typename Body>
void WithBits(DType dtype, const Body& body) {
  switch (SizeOf(dtype)) {
    case 1:
      return body(uint8_t{0});
    case 2:
      return body(uint16_t{0});
    case 4:
      return body(uint32_t{0});
    default:
      return body(uint64_t{0});
  }
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_BITS_H_
