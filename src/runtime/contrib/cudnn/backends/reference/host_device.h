#ifndef TVM_CUDNN_BACKENDS_REFERENCE_HOST_DEVICE_H_
#define TVM_CUDNN_BACKENDS_REFERENCE_HOST_DEVICE_H_

#include "plan/device.h"

namespace tvm_cudnn {

class HostProfiler : public Profiler {
 public:
  int64_t cache_bytes() const override { return 0; }
  std::shared_ptr<char> Allocate(int64_t bytes) override;
  void Fill(void* data, int64_t bytes, uint8_t value) override;
  void FillSeeded(void* data, int64_t count, const SeededValues& values) override;
  void Read(void* host, const void* data, int64_t bytes) override;
  Survey Inspect(DType dtype, const void* data, int64_t count, const Dims& offsets) override;
  void Run(const Work& work) override { work(nullptr); }
  std::vector<double> Time(const Work& work, int repeats) override;
};

/// The CPU. It has no streams, so work is done when a call returns.
class HostDevice : public Device {
 public:
  const Environment& environment() const override { return environment_; }
  std::unique_ptr<Profiler> OpenProfiler() override { return std::make_unique<HostProfiler>(); }
  bool IsCapturing(Stream /*stream*/) override { return false; }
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
  Environment environment_{"CPU", 0, {}, {}, {}, {}, kKernelsVersion};
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_REFERENCE_HOST_DEVICE_H_
