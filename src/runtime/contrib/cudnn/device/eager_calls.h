#ifndef TVM_CUDNN_DEVICE_EAGER_CALLS_H_
#define TVM_CUDNN_DEVICE_EAGER_CALLS_H_

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "device/memory_pool.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// Lends scratch memory to calls outside a capture, and keeps their plans alive until their work
/// has ended. A caller's stream is touched only during its call, since it may be destroyed later.
class EagerCalls {
 public:
  EagerCalls(int ordinal, MemoryPool& pool) : ordinal_(ordinal), pool_(pool) {}

  void Run(const std::shared_ptr<const Plan>& plan, const Operands& operands, cudaStream_t stream);

  /// Waits for the whole device, and lets go of all that earlier calls have left.
  void Release();

 private:
  using Plans = std::vector<std::shared_ptr<const Plan>>;

  /// What stays with one stream. The stream's order alone makes reusing the memory safe.
  struct StreamState {
    std::mutex enqueuing;  // Or another thread's kernels could come between a plan's.
    bool closed = false;
    char* memory = nullptr;
    int64_t bytes = 0;
    Plans plans;  // Those run since the last fence.
  };

  /// Plans whose work on one stream has ended once the event has.
  struct Fence {
    OwnedEvent event;
    Plans plans;
  };

  std::shared_ptr<StreamState> StateOf(cudaStream_t stream);
  void Enqueue(const Plan& plan, const Operands& operands, cudaStream_t stream, StreamState* state);
  bool Grow(StreamState& state, int64_t bytes, cudaStream_t stream);
  void AddFence(Plans& plans, cudaStream_t stream);
  void DropPassedFences();

  int ordinal_;
  MemoryPool& pool_;
  std::atomic<int64_t> kept_bytes_{0};
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<StreamState>>
      streams_;  // By stream id, never reused.
  std::deque<Fence> fences_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_EAGER_CALLS_H_
