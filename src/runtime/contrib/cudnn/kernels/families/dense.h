#ifndef TVM_CUDNN_KERNELS_FAMILIES_DENSE_H_
#define TVM_CUDNN_KERNELS_FAMILIES_DENSE_H_

#include "kernels/families/family.h"

namespace tvm_cudnn {

// What the `dense` family shares with `pair`.

inline constexpr int64_t kRowBytes = 128;
inline constexpr int64_t kOverheadBytes = 2048;  // Alignment and barriers.

/// A box of `filters` rows. Filter 8t + 2j + e of each 32 lands in row 8j + 2t + e.
TensorMapSpec WeightsMap(const Problem& p, int64_t filters);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_FAMILIES_DENSE_H_
