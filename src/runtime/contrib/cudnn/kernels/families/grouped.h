// What the `grouped` family shares with the one for its filter's gradient.
#ifndef TVM_CUDNN_KERNELS_FAMILIES_GROUPED_H_
#define TVM_CUDNN_KERNELS_FAMILIES_GROUPED_H_

#include "kernels/families/family.h"

namespace tvm_cudnn {

bool HasNarrowGroups(const Problem& problem);

/// A thread's channels: whole groups, or some within one.
int64_t VectorOf(const Problem& problem, int64_t wanted);

/// The size of the fewest equal tiles that cover `outputs` and are at most `largest`.
inline int64_t EvenSplit(int64_t outputs, int64_t largest) {
  return CeilDiv(outputs, CeilDiv(outputs, largest));
}

/// The constants of a thread's tile and of RowLoader. Nothing if they and `more_values` need too
/// many registers, or if the tile's inputs lie too far apart.
std::optional<Constants> WindowOf(const Problem& problem, int64_t vector, int64_t rows,
                                  int64_t columns, int64_t more_values = 0);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_FAMILIES_GROUPED_H_
