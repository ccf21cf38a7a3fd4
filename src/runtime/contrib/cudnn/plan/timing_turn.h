#ifndef TVM_CUDNN_PLAN_TIMING_TURN_H_
#define TVM_CUDNN_PLAN_TIMING_TURN_H_

#include "plan/device.h"
#include "support/file_lock.h"

namespace tvm_cudnn {

/// Waits, for a limited time, until no other process of this user is timing on the device. Take it
/// after a store's lock and before a profiler.
FileLock TakeTurnToTime(const Device& device);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_TIMING_TURN_H_
