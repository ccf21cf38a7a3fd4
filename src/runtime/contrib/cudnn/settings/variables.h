#ifndef TVM_CUDNN_SETTINGS_VARIABLES_H_
#define TVM_CUDNN_SETTINGS_VARIABLES_H_

#include <map>
#include <string>

namespace tvm_cudnn {

/// The environment's TVM_CUDNN_ variables that mean nothing, each with the nearest that does.
std::map<std::string, std::string> MisspeltVariables();

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SETTINGS_VARIABLES_H_
