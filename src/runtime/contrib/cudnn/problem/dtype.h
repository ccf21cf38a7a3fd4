#ifndef TVM_CUDNN_PROBLEM_DTYPE_H_
#define TVM_CUDNN_PROBLEM_DTYPE_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

/// A row of the table of types.
struct TypeInfo {
  std::string_view name;
  std::array<std::string_view, 2> aliases;
  std::string_view kernel_name;  // In kernels/ptx/types.cuh.
  int64_t size;
  double roundoff;
  uint64_t largest_bits;  // Of the largest magnitude that is no NaN. 0 for an integer type.
  double (*load)(const void* data, int64_t index);
  void (*store)(void* data, int64_t index, double value);
};

const TypeInfo& InfoOf(DType dtype);

/// Throws TypeError.
DType ParseDType(std::string_view text);

inline std::string_view Name(DType dtype) { return InfoOf(dtype).name; }
inline int64_t SizeOf(DType dtype) { return InfoOf(dtype).size; }
inline bool IsInteger(DType dtype) { return InfoOf(dtype).largest_bits == 0; }

/// The largest relative error of rounding to a floating-point type; 0 for an integer type.
inline double UnitRoundoff(DType dtype) { return InfoOf(dtype).roundoff; }

DType DefaultAccumulator(DType input);

/// The type of the filter that goes with such an input.
inline DType FilterType(DType input) { return input == DType::kUInt8 ? DType::kInt8 : input; }

/// The largest magnitude of the product of an 8-bit integer and its weight.
inline int64_t LargestProduct(DType input) {
  return input == DType::kUInt8 ? 255 * 128 : 128 * 128;
}

/// Element `index` of an array in host memory.
inline double Load(DType dtype, const void* data, int64_t index) {
  return InfoOf(dtype).load(data, index);
}

/// Rounds to nearest, ties to even. Integers and FP8 saturate.
inline void StoreValue(DType dtype, void* data, int64_t index, double value) {
  InfoOf(dtype).store(data, index, value);
}

/// The value that StoreValue would leave.
double RoundTo(DType dtype, double value);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_DTYPE_H_
