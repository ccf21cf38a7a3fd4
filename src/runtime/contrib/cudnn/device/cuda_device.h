#ifndef TVM_CUDNN_DEVICE_CUDA_DEVICE_H_
#define TVM_CUDNN_DEVICE_CUDA_DEVICE_H_

#include <mutex>

#include "device/captured_calls.h"
#include "device/eager_calls.h"
#include "device/handles.h"
#include "plan/device.h"

namespace tvm_cudnn {

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int ordinal);

  int ordinal() const { return ordinal_; }
  HandlePool& handles() { return handles_; }
  const MemoryPool& workspace_memory() const { return workspace_memory_; }

  const Environment& environment() const override { return environment_; }
  std::string identity() const override { return identity_; }
  std::shared_ptr<const Plan> Own(std::unique_ptr<Plan> plan) override;
  void ReleaseMemory() override;
  void BeginRange(const std::string& name) override;
  void EndRange() override;
  std::unique_ptr<Profiler> OpenProfiler() override;
  bool IsCapturing(Stream stream) override;
  void Execute(const std::shared_ptr<const Plan>& plan, const Operands& operands,
               Stream stream) override;
  std::shared_ptr<char> Keep(int64_t bytes, const Filling& fill, Stream stream) override;
  void Copy(const TensorDesc& from, const void* source, const TensorDesc& to, void* target,
            Stream stream) override;
  void Resize(const Resizing& resizing, const void* source, void* target, Stream stream) override;
  void ApplyEpilogue(const FlatEpilogue& epilogue, const Sums& sums, const Operands& operands,
                     Stream stream) override;
  void Summarize(const FlatStatistics& statistics, const void* y, int gap, void* output,
                 void* workspace, Stream stream) override;
  void Resample(const FlatResampling& resampling, const void* input, void* output,
                Stream stream) override;
  void ApplySoftmax(const Softmax& softmax, const void* x, void* y, Stream stream) override;

 private:
  CudaDevice(int ordinal, const cudaDeviceProp& properties);

  int ordinal_;
  Environment environment_;
  std::string identity_;
  HandlePool handles_;
  std::mutex profiler_turn_;
  MemoryPool tuning_memory_;
  MemoryPool workspace_memory_;
  EagerCalls eager_;
  CapturedCalls captured_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_CUDA_DEVICE_H_
