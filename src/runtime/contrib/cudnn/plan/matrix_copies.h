#ifndef TVM_CUDNN_PLAN_MATRIX_COPIES_H_
#define TVM_CUDNN_PLAN_MATRIX_COPIES_H_

#include <cstdint>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

/// The shape of a dense, row-major matrix.
struct Extent {
  int64_t elements() const { return rows * columns; }

  int64_t rows;
  int64_t columns;
};

/// A copy that keeps each element's row and column. It crops the source, or pads it with zeros.
struct Resizing {
  DType dtype;
  Extent from;
  Extent to;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_MATRIX_COPIES_H_
