#ifndef TVM_CUDNN_PLAN_DEVICE_H_
#define TVM_CUDNN_PLAN_DEVICE_H_

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "plan/backend.h"
#include "plan/census.h"
#include "plan/matrix_copies.h"
#include "plan/seeded_values.h"
#include "problem/flat_convolution.h"
#include "problem/flat_epilogue.h"
#include "problem/flat_resampling.h"
#include "problem/flat_statistics.h"
#include "problem/flat_windows.h"
#include "problem/softmax.h"
#include "tvm_cudnn/error.h"
#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

using Work = std::function<void(Stream)>;
using Filling = std::function<void(char* memory, Stream)>;

struct Bytes {
  char* data = nullptr;
  int64_t size = 0;
};
using Inputs = std::vector<Bytes>;

/// A turn at the device for tuning, on a stream of its own. It belongs to the thread that opened
/// it.
class Profiler {
 public:
  virtual ~Profiler() = default;
  virtual int64_t cache_bytes() const = 0;

  /// Aligned to 256 bytes. It must not outlive the profiler. Throws OutOfMemory.
  virtual std::shared_ptr<char> Allocate(int64_t bytes) = 0;
  virtual void Fill(void* data, int64_t bytes, uint8_t value) = 0;
  virtual void FillSeeded(void* data, int64_t count, const SeededValues& values) = 0;
  virtual void Read(void* host, const void* data, int64_t bytes) = 0;

  /// The census of an array, and its elements at `offsets`, with no copy of it on the host.
  virtual Survey Inspect(DType dtype, const void* data, int64_t count, const Dims& offsets) = 0;

  /// Acts as a kernel that is still writing these inputs when it lets the next one start. Work that
  /// follows on the stream sees wrong values unless it waits as it should.
  virtual void WriteLate(const Inputs& /*inputs*/, Stream /*stream*/) {}

  /// Does the work and waits for it. Throws DeviceFault if it left the device unusable.
  virtual void Run(const Work& work) = 0;

  /// The microseconds of each of `repeats` runs of the work. Throws as Run does.
  virtual std::vector<double> Time(const Work& work, int repeats) = 0;

  /// The clock by which the host's part of a call is timed.
  virtual std::chrono::steady_clock::time_point Now() const {
    return std::chrono::steady_clock::now();
  }
};

/// The results of a bare convolution, in the shape of the output, which they may be.
struct Sums {
  DType dtype;
  const void* data;
  /// If set, the sums are float16, and one that overflowed is computed again in float32.
  const FlatConvolution* origin = nullptr;
  /// If set, the sums are float32 windows that have yet to be added up.
  const FlatWindows* windows = nullptr;
  int gap = 0;  // If they are a slice. See SliceGap.
};

/// Scratch memory could not be had, so the work that wanted it has not begun.
struct NoWorkspace : OutOfMemory {
  using OutOfMemory::OutOfMemory;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const Environment& environment() const = 0;

  /// The same in every process that shares the device. Empty if they need not take turns to time.
  virtual std::string identity() const { return {}; }

  /// Makes a backend's plan safe to destroy on any thread.
  virtual std::shared_ptr<const Plan> Own(std::unique_ptr<Plan> plan) { return plan; }

  /// Waits for the device, and gives back the memory that no work or graph needs.
  virtual void ReleaseMemory() {}

  /// For profiling tools. Use NamedRange.
  virtual void BeginRange(const std::string& /*name*/) {}
  virtual void EndRange() {}

  /// Waits until no other thread has one open.
  virtual std::unique_ptr<Profiler> OpenProfiler() = 0;

  virtual bool IsCapturing(Stream stream) = 0;

  /// Runs a plan for a caller, with a workspace that is its own for as long as the work needs it.
  /// The plan lives as long too. Throws NoWorkspace.
  virtual void Execute(const std::shared_ptr<const Plan>& plan, const Operands& operands,
                       Stream stream) = 0;

  /// Memory that may outlive any call. `fill` runs after the work on `stream`, unless that is being
  /// captured, and has ended when this returns. Throws OutOfMemory.
  virtual std::shared_ptr<char> Keep(int64_t bytes, const Filling& fill, Stream stream) = 0;

  /// Copies between tensors of one shape and type.
  virtual void Copy(const TensorDesc& from, const void* source, const TensorDesc& to, void* target,
                    Stream stream) = 0;

  /// A fast copy between dense, fully aligned buffers that do not overlap. The target is not empty.
  virtual void Resize(const Resizing& resizing, const void* source, void* target,
                      Stream stream) = 0;

  /// output = epilogue(sums), on plain operands.
  virtual void ApplyEpilogue(const FlatEpilogue& epilogue, const Sums& sums,
                             const Operands& operands, Stream stream) = 0;

  /// The statistics of `y`, which is a slice if it has a `gap`.
  virtual void Summarize(const FlatStatistics& statistics, const void* y, int gap, void* output,
                         void* workspace, Stream stream) = 0;

  virtual void Resample(const FlatResampling& resampling, const void* input, void* output,
                        Stream stream) = 0;

  virtual void ApplySoftmax(const Softmax& softmax, const void* x, void* y, Stream stream) = 0;
};

/// Names what this thread does while it lives, for a profiling tool.
class NamedRange {
 public:
  NamedRange(Device& device, const std::string& name) : device_(device) { device.BeginRange(name); }
  NamedRange(const NamedRange&) = delete;
  NamedRange& operator=(const NamedRange&) = delete;
  ~NamedRange() { device_.EndRange(); }

 private:
  Device& device_;
};

/// Rounds up a part of a workspace, so that the next part is aligned like the whole.
inline int64_t AlignUp(int64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_DEVICE_H_
