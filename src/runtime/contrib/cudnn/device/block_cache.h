#ifndef TVM_CUDNN_DEVICE_BLOCK_CACHE_H_
#define TVM_CUDNN_DEVICE_BLOCK_CACHE_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <unordered_map>

#include "device/owners.h"

namespace tvm_cudnn {

/// Stream-ordered memory from cudaMalloc, for a GPU that has no memory pools. A freed block is kept
/// for reuse, because cudaFree waits for the whole device. The device must be current.
class BlockCache {
 public:
  /// Null if the GPU has no room.
  char* Allocate(int64_t bytes, cudaStream_t stream);
  void Free(char* memory, cudaStream_t stream);
  int64_t reserved_bytes();

  /// Hands every freed block back to the driver.
  void Trim();

 private:
  struct Freed {
    char* memory;
    uint64_t stream;  // By id, since the stream may have been destroyed.
    OwnedEvent last_use;
  };

  char* Reuse(int64_t bytes, cudaStream_t stream);

  std::mutex mutex_;
  std::unordered_map<char*, int64_t> sizes_;  // Of every block, in use or not.
  std::multimap<int64_t, Freed> freed_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_BLOCK_CACHE_H_
