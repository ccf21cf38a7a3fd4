#ifndef TVM_CUDNN_DEVICE_CUDA_PROFILER_H_
#define TVM_CUDNN_DEVICE_CUDA_PROFILER_H_

#include <mutex>

#include "device/memory_pool.h"
#include "plan/device.h"

namespace tvm_cudnn {

/// Works on a private stream and never synchronizes the device, since the host may be capturing.
class CudaProfiler : public Profiler {
 public:
  CudaProfiler(int ordinal, std::mutex& turn, MemoryPool& pool);
  ~CudaProfiler() override;

  int64_t cache_bytes() const override { return cache_bytes_; }
  std::shared_ptr<char> Allocate(int64_t bytes) override;
  void Fill(void* data, int64_t bytes, uint8_t value) override;
  void FillSeeded(void* data, int64_t count, const SeededValues& values) override;
  void Read(void* host, const void* data, int64_t bytes) override;
  Survey Inspect(DType dtype, const void* data, int64_t count, const Dims& offsets) override;
  void WriteLate(const Inputs& inputs, Stream stream) override;
  void Run(const Work& work) override;

  /// Enqueues all the runs before any starts, so that the host's speed stays out of the result. A
  /// CUDA graph would do that too, but capturing one makes other threads' device-wide waits fail.
  std::vector<double> Time(const Work& work, int repeats) override;

 private:
  std::lock_guard<std::mutex> turn_;
  GuestScope scope_;
  MemoryPool& pool_;
  OwnedStream stream_;
  int cache_bytes_ = 0;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_CUDA_PROFILER_H_
