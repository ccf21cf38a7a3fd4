#ifndef TVM_CUDNN_TUNING_FILTERS_H_
#define TVM_CUDNN_TUNING_FILTERS_H_

#include <optional>
#include <string>

#include "settings/settings.h"
#include "tuning/catalog.h"

namespace tvm_cudnn {

/// Whether a problem with inputs of this type may use tensor cores.
bool AllowsTensorOps(const Settings& settings, const Environment& environment, DType dtype);

/// Why the settings or a library's version rule a candidate out, or nothing if they allow it.
std::optional<std::string> FilterReason(const Candidate& candidate, const Settings& settings,
                                        const Environment& environment);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_FILTERS_H_
