#ifndef TVM_CUDNN_DEVICE_OWNERS_H_
#define TVM_CUDNN_DEVICE_OWNERS_H_

#include <memory>
#include <type_traits>

#include "device/status.h"

struct CUctx_st;

namespace tvm_cudnn {

template <auto kDestroy>
struct Destroyer {
  template <typename Object>
  void operator()(Object* object) const {
    kDestroy(object);
  }
};

/// Owns a CUDA or cuDNN object.
template <typename Handle, auto kDestroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

/// Calls `create(&object, arguments...)` and takes the object.
template <typename Owned, typename Create, typename... Arguments>
Owned Make(std::string_view what, Create create, Arguments... arguments) {
  typename Owned::pointer object = nullptr;
  CheckStatus(create(&object, arguments...), what);
  return Owned(object);
}

using OwnedStream = Owner<cudaStream_t, cudaStreamDestroy>;

/// A stream that never waits for the legacy default stream.
inline OwnedStream NewStream() {
  return Make<OwnedStream>("cudaStreamCreate", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
}

using OwnedEvent = Owner<cudaEvent_t, cudaEventDestroy>;

inline OwnedEvent NewEvent(unsigned flags = cudaEventDisableTiming) {
  return Make<OwnedEvent>("cudaEventCreate", cudaEventCreateWithFlags, flags);
}

using Graph = Owner<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

inline bool StreamIsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  CheckStatus(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

/// The calling thread's, as the host program sees it.
int CurrentDevice();

/// Makes a device current, and then restores the caller's.
class DeviceScope {
 public:
  explicit DeviceScope(int ordinal);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  CUctx_st* outer_;
  bool switched_;
};

/// For work of our own on a device: it may allocate and wait while any thread captures a graph.
class GuestScope {
 public:
  explicit GuestScope(int ordinal) : device_(ordinal) {
    CheckStatus(cudaThreadExchangeStreamCaptureMode(&mode_), "cudaThreadExchangeStreamCaptureMode");
  }
  GuestScope(const GuestScope&) = delete;
  GuestScope& operator=(const GuestScope&) = delete;
  ~GuestScope() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  DeviceScope device_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_OWNERS_H_
