#include "device/block_cache.h"

#include <utility>

namespace tvm_cudnn {
namespace {

uint64_t IdOf(cudaStream_t stream) {
  unsigned long long id = 0;
  CheckStatus(cudaStreamGetId(stream, &id), "cudaStreamGetId");
  return id;
}

char* AllocateOrNull(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  CheckStatus(status, "cudaMalloc");
  return static_cast<char*>(memory);
}

}  // namespace

char* BlockCache::Allocate(int64_t bytes, cudaStream_t stream) {
  char* memory = Reuse(bytes, stream);
  if (memory != nullptr) return memory;
  memory = AllocateOrNull(bytes);
  if (memory == nullptr) {
    Trim();
    memory = AllocateOrNull(bytes);
  }
  const std::lock_guard lock(mutex_);
  if (memory != nullptr) sizes_[memory] = bytes;
  return memory;
}

char* BlockCache::Reuse(int64_t bytes, cudaStream_t stream) {
  const uint64_t id = IdOf(stream);
  const std::lock_guard lock(mutex_);
  for (auto block = freed_.lower_bound(bytes); block != freed_.upper_bound(2 * bytes); ++block) {
    if (block->second.stream == id || cudaEventQuery(block->second.last_use.get()) == cudaSuccess) {
      return freed_.extract(block).mapped().memory;
    }
    cudaGetLastError();
  }
  return nullptr;
}

void BlockCache::Free(char* memory, cudaStream_t stream) {
  Freed block{memory, IdOf(stream), NewEvent()};
  CheckStatus(cudaEventRecord(block.last_use.get(), stream), "cudaEventRecord");
  const std::lock_guard lock(mutex_);
  freed_.emplace(sizes_.at(memory), std::move(block));
}

int64_t BlockCache::reserved_bytes() {
  const std::lock_guard lock(mutex_);
  int64_t total = 0;
  for (const auto& [memory, bytes] : sizes_) total += bytes;
  return total;
}

void BlockCache::Trim() {
  std::unique_lock lock(mutex_);
  const auto freed = std::exchange(freed_, {});
  for (const auto& [bytes, block] : freed) sizes_.erase(block.memory);
  lock.unlock();
  for (const auto& [bytes, block] : freed) {
    cudaEventSynchronize(block.last_use.get());
    cudaFree(block.memory);
  }
}

}  // namespace tvm_cudnn
