#ifndef TVM_CUDNN_DEVICE_HANDLES_H_
#define TVM_CUDNN_DEVICE_HANDLES_H_

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "device/owners.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// A device's cuDNN handles. Each serves one thread at a time. One that has served a capture
/// serves no other work until that capture ends, because its internal streams may have joined it.
class HandlePool {
  using CaptureId = std::optional<unsigned long long>;

  struct Handle {
    /// Whether work of this capture, or eager work if there is none, may use it.
    bool IsFreeFor(CaptureId wanted);
    void Reserve(cudaStream_t capturing, CaptureId id);

    Owner<cudnnHandle_t, cudnnDestroy> owner;
    std::optional<Stream> eager_stream;  // Its stream, if that was set outside a capture.
    CaptureId capture;
    OwnedStream witness;  // It has joined the capture, so its status tells when that has ended.
  };

 public:
  class Lease {
   public:
    /// The handle works on `stream`.
    Lease(HandlePool& pool, Stream stream);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    cudnnHandle_t get() const { return handle_.owner.get(); }

   private:
    explicit Lease(HandlePool& pool) : pool_(pool) {}

    HandlePool& pool_;
    Handle handle_;
  };

  explicit HandlePool(int ordinal) : ordinal_(ordinal) {}

 private:
  Handle Take(Stream stream, CaptureId capture);
  Handle Create();

  int ordinal_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
  std::mutex creating_first_;
  std::atomic<bool> has_created_{false};
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_HANDLES_H_
