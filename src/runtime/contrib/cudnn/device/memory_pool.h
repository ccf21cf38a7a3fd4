#ifndef TVM_CUDNN_DEVICE_MEMORY_POOL_H_
#define TVM_CUDNN_DEVICE_MEMORY_POOL_H_

#include <cstdint>

#include "device/block_cache.h"
#include "device/owners.h"

namespace tvm_cudnn {

/// Stream-ordered device memory that is not shared with the host program's allocators.
class MemoryPool {
 public:
  explicit MemoryPool(int ordinal);
  /// Without `use_cuda_pool`, as on a GPU that has no memory pools.
  MemoryPool(int ordinal, bool use_cuda_pool);

  /// Throws NoWorkspace, which says how much was needed.
  char* Allocate(int64_t bytes, cudaStream_t stream);
  void Free(char* memory, cudaStream_t stream) const noexcept;

  /// Freed in the order of the same stream, which must outlive it.
  std::shared_ptr<char> AllocateOwned(int64_t bytes, cudaStream_t stream);

  /// What it holds from the driver, in use or not.
  int64_t reserved_bytes() const;

  /// Hands unused memory back to the driver.
  void Trim();

 private:
  int ordinal_;
  Owner<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  mutable BlockCache blocks_;  // Serves where there is no pool.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_MEMORY_POOL_H_
