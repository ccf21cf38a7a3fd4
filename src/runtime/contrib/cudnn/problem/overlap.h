#ifndef TVM_CUDNN_PROBLEM_OVERLAP_H_
#define TVM_CUDNN_PROBLEM_OVERLAP_H_

#include <cstdint>

#include "problem/tensor.h"

namespace tvm_cudnn {

/// True if each axis steps over all the axes with smaller strides.
bool HasDistinctElements(const TensorDesc& tensor);

/// The bytes that a tensor covers, relative to its first element.
class Footprint {
 public:
  explicit Footprint(const TensorDesc& tensor);

  /// False if the two lie apart, or take turns within a period, as slices of one buffer do.
  bool MayOverlap(uintptr_t address, const Footprint& other, uintptr_t other_address) const {
    const auto distance = static_cast<int64_t>(other_address - address);
    return distance < bytes_.end - other.bytes_.begin &&
           bytes_.begin - other.bytes_.end < distance && !TakesTurnsWith(other, distance);
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t step;  // In bytes.
  };

  /// The bytes covered, leaving out the axes whose step is a multiple of `period`.
  Span Within(int64_t period) const;
  bool TakesTurnsWith(const Footprint& other, int64_t distance) const;

  std::vector<Axis> axes_;
  int64_t element_bytes_ = 0;
  Span bytes_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_OVERLAP_H_
