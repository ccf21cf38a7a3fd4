#ifndef TVM_CUDNN_DEVICE_CAPTURED_CALLS_H_
#define TVM_CUDNN_DEVICE_CAPTURED_CALLS_H_

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "device/memory_pool.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// Gives each capture scratch memory of its own, which its graph keeps alive with its plans.
class CapturedCalls {
 public:
  CapturedCalls(int ordinal, MemoryPool& pool);

  void Run(const std::shared_ptr<const Plan>& plan, const Operands& operands, cudaStream_t stream);

  /// Frees what destroyed graphs have let go of. Their callback may not call CUDA itself.
  void Collect();

  /// Collects, and waits until the memory is back in the pool.
  void Release();

 private:
  struct Held {
    CapturedCalls* owner;
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<char> memory;
  };
  struct Block {
    std::weak_ptr<char> memory;
    int64_t bytes = 0;
  };

  static void OnGraphGone(void* held);
  std::shared_ptr<char> MemoryFor(uint64_t capture, cudaStream_t stream, int64_t bytes);

  int ordinal_;
  MemoryPool& pool_;
  OwnedStream stream_;
  std::mutex blocks_mutex_;
  std::map<std::pair<uint64_t, Stream>, Block> blocks_;  // Streams of a capture may overlap.
  std::mutex released_mutex_;
  std::vector<std::unique_ptr<Held>> released_;
  std::atomic<bool> any_released_{false};
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_CAPTURED_CALLS_H_
