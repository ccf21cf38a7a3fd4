#ifndef TVM_CUDNN_DEVICE_STARTING_GATE_H_
#define TVM_CUDNN_DEVICE_STARTING_GATE_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace tvm_cudnn {

/// Holds a stream's later work back until it is destroyed, or until its patience ends.
class StartingGate {
 public:
  StartingGate(cudaStream_t stream, std::chrono::nanoseconds patience);
  StartingGate(const StartingGate&) = delete;
  StartingGate& operator=(const StartingGate&) = delete;
  ~StartingGate() { *signal_ = ticket_; }

 private:
  uint64_t ticket_;
  std::atomic<uint64_t>* signal_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_STARTING_GATE_H_
