// The allocator of a GPU that has no memory pools, which any GPU can run.
#include <atomic>
#include <thread>

#include "device/memory_pool.h"
#include "gpu_test.h"
#include "plan/device.h"

namespace tvm_cudnn {
namespace {

class WithoutPoolsTest : public GpuTest {};

TEST_F(WithoutPoolsTest, ABlockGoesToAnotherStreamOnlyOnceItsWorkIsDone) {
  constexpr int64_t kBytes = 1 << 20;
  MemoryPool pool(kGpu.device_id, /*use_cuda_pool=*/false);
  const OwnedStream one = NewStream();
  const OwnedStream other = NewStream();
  char* const spare = pool.Allocate(kBytes, other.get());
  char* const block = pool.Allocate(kBytes, one.get());
  std::atomic<bool> held{true};
  const auto hold = [](void* flag) {
    while (*static_cast<std::atomic<bool>*>(flag)) std::this_thread::yield();
  };
  ASSERT_EQ(cudaLaunchHostFunc(one.get(), hold, &held), cudaSuccess);
  pool.Free(block, one.get());
  pool.Free(spare, other.get());
  EXPECT_EQ(pool.Allocate(kBytes, other.get()), spare);
  EXPECT_EQ(pool.Allocate(kBytes, one.get()), block);
  held = false;
  pool.Free(block, one.get());
  ASSERT_EQ(cudaStreamSynchronize(one.get()), cudaSuccess);
  EXPECT_EQ(pool.Allocate(kBytes, other.get()), block);
  EXPECT_EQ(pool.reserved_bytes(), 2 * kBytes);
  for (char* each : {block, spare}) pool.Free(each, other.get());
  pool.Trim();
  EXPECT_EQ(pool.reserved_bytes(), 0);
  EXPECT_THROW(pool.Allocate(int64_t{1} << 46, one.get()), NoWorkspace);
}

}  // namespace
}  // namespace tvm_cudnn
