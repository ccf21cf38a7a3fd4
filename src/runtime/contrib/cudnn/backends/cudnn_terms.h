#ifndef TVM_CUDNN_BACKENDS_CUDNN_TERMS_H_
#define TVM_CUDNN_BACKENDS_CUDNN_TERMS_H_

#include <cudnn.h>

#include <algorithm>
#include <optional>
#include <string>

#include "problem/dtype.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

// What both of cuDNN's APIs make of a problem.

inline cudnnDataType_t ToCudnn(DType dtype) {
  constexpr std::array<cudnnDataType_t, 8> kTypes = {
      CUDNN_DATA_FLOAT, CUDNN_DATA_HALF,   CUDNN_DATA_BFLOAT16, CUDNN_DATA_INT8,
      CUDNN_DATA_INT32, CUDNN_DATA_DOUBLE, CUDNN_DATA_UINT8,    CUDNN_DATA_FP8_E4M3};
  return kTypes.at(static_cast<size_t>(dtype));
}

inline cudnnConvolutionMode_t ModeOf(const Problem& problem) {
  return problem.flip ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION;
}

inline std::optional<std::string> CudnnRefusal(const Problem& problem) {
  if (*std::min_element(problem.pad_after.begin(), problem.pad_after.end()) < 0) {
    return "it has no negative padding";
  }
  if (SizeOf(problem.dtype) > 1) return std::nullopt;
  if (problem.pass != Pass::kForward) return "it has 8-bit types only in the forward pass";
  if (problem.pad_value != 0) return "it pads only with zeros";
  for (const Role role : RolesOf(problem)) {
    if (Describe(problem, role).dtype == DType::kUInt8) return "it has no uint8";
  }
  if (IsInteger(problem.dtype) && SumLength(problem) > INT32_MAX / LargestProduct(problem.dtype)) {
    return "its int32 sums could wrap around";
  }
  return std::nullopt;
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_CUDNN_TERMS_H_
