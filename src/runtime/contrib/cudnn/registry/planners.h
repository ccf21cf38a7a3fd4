#ifndef TVM_CUDNN_REGISTRY_PLANNERS_H_
#define TVM_CUDNN_REGISTRY_PLANNERS_H_

#include <dlpack/dlpack.h>

#include "tuning/planner.h"

namespace tvm_cudnn {

/// The process's planner for a device, which is never destroyed: at exit the driver may be gone.
Planner& PlannerFor(DLDevice device);

/// Those that PlannerFor has made.
std::vector<Planner*> OpenPlanners();

/// A device with its backends and rewrites.
Platform AssemblePlatform(DLDevice device);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_PLANNERS_H_
