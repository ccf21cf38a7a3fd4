#ifndef TVM_CUDNN_TUNING_SPECIAL_VALUES_H_
#define TVM_CUDNN_TUNING_SPECIAL_VALUES_H_

#include <optional>
#include <string>

#include "tuning/catalog.h"

namespace tvm_cudnn {

/// Why a built candidate breaks the promises on NaN and on float16 overflow, or nothing. Libraries
/// do not declare this, so the candidates that might are run on such values.
std::optional<std::string> SpecialValueFault(Profiler& profiler, const Platform& platform,
                                             const Problem& problem, const Trial& trial);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_SPECIAL_VALUES_H_
