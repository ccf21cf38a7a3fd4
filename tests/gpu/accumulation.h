#ifndef TVM_CUDNN_TESTS_GPU_ACCUMULATION_H_
#define TVM_CUDNN_TESTS_GPU_ACCUMULATION_H_

#include <future>
#include <vector>

#include "../cpp/load.h"
#include "device/cuda_device.h"
#include "gpu_test.h"

namespace tvm_cudnn {

using DeviceMemory = Owner<void*, cudaFree>;

/// The last two are 3x3. Dilation keeps Winograd and FFT, which are not exact, out of a search.
enum class Filter { kPointwise, kDilated, kDepthwise };

/// y += conv(x, w) on small whole numbers, so that y tells exactly whether every call was right.
class Accumulation {
 public:
  /// Unfused and in place, it needs a workspace of y's size.
  static SettingValues Unfused() { return {{"plan", "unfuse/classic:1:tensor_ops=1"}}; }

  Accumulation(int64_t side, unsigned seed, SettingValues settings = Unfused(),
               Filter filter = Filter::kPointwise);

  const SettingValues& settings() const { return settings_; }
  cudaStream_t stream() const { return stream_.get(); }

  /// Under its own settings, and by default on its own stream.
  void Run(std::optional<cudaStream_t> stream = std::nullopt);

  /// Later calls take a prepared filter.
  void PrepareFilter() { prepares_ = true; }

  /// Under the thread's settings.
  void Enqueue(cudaStream_t stream) { Call({2, side_, side_, kChannels}, stream); }

  /// On the first pixels only, as one image. HasRun counts these calls by itself.
  void EnqueuePointwise(int64_t height, int64_t width);

  GraphExec Capture();
  void Replay(const GraphExec& graph) const;

  testing::AssertionResult HasRun(int times) const;
  std::vector<float> Peek(cudaStream_t stream) const;

 private:
  static constexpr int64_t kChannels = 8;

  struct Array {
    Array(int64_t count, unsigned seed);

    std::vector<float> host;
    DeviceMemory memory;
  };

  void Call(std::array<int64_t, 4> shape, cudaStream_t stream);
  float SumAt(int64_t pixel, int64_t k) const;

  int64_t side_;
  int64_t taps_;
  int64_t dilation_;
  int64_t depth_;  // The channels that each output reads.
  SettingValues settings_;
  std::string spec_;
  Array x_, w_, y_;
  bool prepares_ = false;
  std::optional<PreparedFilter> prepared_;
  std::vector<int> partial_calls_;  // By their last pixel.
  OwnedStream stream_ = NewStream();
};

/// Holds a stream's later work back until it is opened.
class Gate {
 public:
  explicit Gate(cudaStream_t stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { Open(); }

  void Open();

 private:
  std::optional<std::promise<void>> shut_{std::in_place};
};

GraphExec EndCapture(cudaStream_t stream);

/// The one that calls run on.
CudaDevice& RealDevice();

/// Whether ReleaseMemory leaves no scratch memory. It retries, since CUDA tells of a destroyed
/// graph later, on a thread of its own.
bool ScratchCanBeReleased();

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_GPU_ACCUMULATION_H_
