#include "device/cuda_profiler.h"

#include "device/starting_gate.h"
#include "device/utility_kernels.h"
#include "problem/dtype.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn {
namespace {

using std::chrono_literals::operator""ms;

constexpr std::array<std::chrono::milliseconds, 3> kPatiences = {3ms, 6ms, 50ms};

void ThrowIfFaulted(cudaStream_t stream) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  if (status != cudaSuccess) throw DeviceFault(cudaGetErrorString(status));
}

}  // namespace

CudaProfiler::CudaProfiler(int ordinal, std::mutex& turn, MemoryPool& pool)
    : turn_(turn), scope_(ordinal), pool_(pool), stream_(NewStream()) {
  CheckStatus(cudaDeviceGetAttribute(&cache_bytes_, cudaDevAttrL2CacheSize, ordinal),
              "cudaDeviceGetAttribute");
}

CudaProfiler::~CudaProfiler() {
  cudaStreamSynchronize(stream_.get());
  pool_.Trim();
}

std::shared_ptr<char> CudaProfiler::Allocate(int64_t bytes) {
  return pool_.AllocateOwned(bytes, stream_.get());
}

void CudaProfiler::Fill(void* data, int64_t bytes, uint8_t value) {
  CheckStatus(cudaMemsetAsync(data, value, bytes, stream_.get()), "cudaMemsetAsync");
}

void CudaProfiler::FillSeeded(void* data, int64_t count, const SeededValues& values) {
  LaunchFill(data, count, values, stream_.get());
}

void CudaProfiler::Read(void* host, const void* data, int64_t bytes) {
  CheckStatus(cudaMemcpyAsync(host, data, bytes, cudaMemcpyDeviceToHost, stream_.get()),
              "cudaMemcpyAsync");
  CheckStatus(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
}

Survey CudaProfiler::Inspect(DType dtype, const void* data, int64_t count, const Dims& offsets) {
  Dims words = offsets;
  words.push_back(0);
  const auto bytes = static_cast<int64_t>(words.size() * sizeof(int64_t));
  const std::shared_ptr<char> memory = Allocate(bytes);
  CheckStatus(
      cudaMemcpyAsync(memory.get(), words.data(), bytes, cudaMemcpyHostToDevice, stream_.get()),
      "cudaMemcpyAsync");
  LaunchInspect(dtype, data, count, reinterpret_cast<int64_t*>(memory.get()),
                static_cast<int64_t>(offsets.size()), stream_.get());
  Read(words.data(), memory.get(), bytes);
  Survey survey{words.back()};
  for (size_t i = 0; i < offsets.size(); ++i) survey.samples.push_back(Load(dtype, &words[i], 0));
  return survey;
}

void CudaProfiler::WriteLate(const Inputs& inputs, Stream stream) {
  LaunchLateWrite(inputs, static_cast<cudaStream_t>(stream));
}

void CudaProfiler::Run(const Work& work) {
  // A fault from before the work is not its doing.
  CheckStatus(cudaStreamSynchronize(stream_.get()), "the device had faulted already");
  try {
    work(stream_.get());
  } catch (const RuntimeError&) {
    ThrowIfFaulted(stream_.get());
    throw;
  }
  ThrowIfFaulted(stream_.get());
}

std::vector<double> CudaProfiler::Time(const Work& work, int repeats) {
  cudaStream_t stream = stream_.get();
  std::vector<OwnedEvent> marks(repeats + 1);
  for (OwnedEvent& mark : marks) mark = NewEvent(cudaEventDefault);
  // The host may have to wait for the GPU in turn, as when another thread loads a kernel. The times
  // then include the host's, so the work runs again.
  bool is_late = true;
  for (size_t attempt = 0; attempt < kPatiences.size() && is_late; ++attempt) {
    Run([&](Stream) {
      const auto deadline = Now() + kPatiences.at(attempt);
      const StartingGate gate(stream, kPatiences.at(attempt));
      for (int i = 0; i <= repeats; ++i) {
        if (i > 0) work(stream);
        CheckStatus(cudaEventRecord(marks[i].get(), stream), "cudaEventRecord");
      }
      is_late = Now() > deadline;
    });
  }
  std::vector<double> times;
  for (int i = 0; i < repeats; ++i) {
    float ms = 0;
    CheckStatus(cudaEventElapsedTime(&ms, marks[i].get(), marks[i + 1].get()),
                "cudaEventElapsedTime");
    times.push_back(ms * 1000.0);
  }
  return times;
}

}  // namespace tvm_cudnn
