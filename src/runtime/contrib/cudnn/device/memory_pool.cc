#include "device/memory_pool.h"

#include <limits>

#include "plan/device.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

bool HasMemoryPools(int ordinal) {
  int supported = 0;
  CheckStatus(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, ordinal),
              "cudaDeviceGetAttribute");
  return supported != 0;
}

[[noreturn]] void ThrowNoRoom(int64_t bytes) {
  throw NoWorkspace(Concat("out of memory: ", bytes, " bytes were needed on the GPU"));
}

}  // namespace

MemoryPool::MemoryPool(int ordinal) : MemoryPool(ordinal, HasMemoryPools(ordinal)) {}

MemoryPool::MemoryPool(int ordinal, bool use_cuda_pool) : ordinal_(ordinal) {
  if (!use_cuda_pool) return;
  const GuestScope scope(ordinal);
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, ordinal};
  pool_ = Make<decltype(pool_)>("cudaMemPoolCreate", cudaMemPoolCreate, &properties);
  // By default every synchronization would empty the pool.
  uint64_t keep = std::numeric_limits<uint64_t>::max();
  CheckStatus(cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &keep),
              "cudaMemPoolSetAttribute");
}

char* MemoryPool::Allocate(int64_t bytes, cudaStream_t stream) {
  const GuestScope scope(ordinal_);
  if (!pool_) {
    char* const block = blocks_.Allocate(bytes, stream);
    if (block == nullptr) ThrowNoRoom(bytes);
    return block;
  }
  void* memory = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    ThrowNoRoom(bytes);
  }
  CheckStatus(status, "cudaMallocFromPoolAsync");
  return static_cast<char*>(memory);
}

void MemoryPool::Free(char* memory, cudaStream_t stream) const noexcept {
  try {
    const GuestScope scope(ordinal_);
    if (!pool_) return blocks_.Free(memory, stream);
    cudaFreeAsync(memory, stream);
  } catch (const RuntimeError&) {
    // The device has faulted, and its memory is lost with it.
  }
}

void MemoryPool::Trim() {
  if (!pool_) return blocks_.Trim();
  cudaMemPoolTrimTo(pool_.get(), 0);
}

int64_t MemoryPool::reserved_bytes() const {
  if (!pool_) return blocks_.reserved_bytes();
  uint64_t bytes = 0;
  CheckStatus(cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrReservedMemCurrent, &bytes),
              "cudaMemPoolGetAttribute");
  return static_cast<int64_t>(bytes);
}

std::shared_ptr<char> MemoryPool::AllocateOwned(int64_t bytes, cudaStream_t stream) {
  return {Allocate(bytes, stream), [this, stream](char* memory) { Free(memory, stream); }};
}

}  // namespace tvm_cudnn
