#include "device/cuda_device.h"

#include <cublasLt.h>
#include <nvtx3/nvToolsExt.h>

#include "device/cuda_profiler.h"
#include "device/utility_kernels.h"
#include "settings/versions.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

cudaDeviceProp PropertiesOf(int ordinal) {
  cudaDeviceProp device{};
  CheckStatus(cudaGetDeviceProperties(&device, ordinal), "cudaGetDeviceProperties");
  return device;
}

Environment Identify(const cudaDeviceProp& device) {
  int cuda = 0;
  CheckStatus(cudaRuntimeGetVersion(&cuda), "cudaRuntimeGetVersion");
  Version cudnn{};
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    CheckStatus(cudnnGetProperty(part, &cudnn.at(part)), "cudnnGetProperty");
  }
  return {device.name,
          device.multiProcessorCount,
          {device.major, device.minor, 0},
          {cuda / 1000, cuda % 1000 / 10, 0},
          cudnn,
          UnpackVersion(static_cast<int64_t>(cublasLtGetVersion())),
          kKernelsVersion};
}

// It must neither break a capture nor start a context on another GPU.
template <typename Release>
void ReleaseAsGuest(int ordinal, const Release& release) {
  try {
    const GuestScope scope(ordinal);
    release();
  } catch (const RuntimeError&) {
    // The device has faulted, or the process is exiting.
  }
}

}  // namespace

CudaDevice::CudaDevice(int ordinal) : CudaDevice(ordinal, PropertiesOf(ordinal)) {}

CudaDevice::CudaDevice(int ordinal, const cudaDeviceProp& properties)
    : ordinal_(ordinal),
      environment_(Identify(properties)),
      identity_(Digest({properties.uuid.bytes, sizeof(properties.uuid.bytes)})),
      handles_(ordinal),
      tuning_memory_(ordinal),
      workspace_memory_(ordinal),
      eager_(ordinal, workspace_memory_),
      captured_(ordinal, workspace_memory_) {}

std::shared_ptr<const Plan> CudaDevice::Own(std::unique_ptr<Plan> plan) {
  return {plan.release(), [ordinal = ordinal_](const Plan* owned) {
            ReleaseAsGuest(ordinal, [&] { delete owned; });
          }};
}

void CudaDevice::ReleaseMemory() {
  const GuestScope scope(ordinal_);
  eager_.Release();
  captured_.Release();
  workspace_memory_.Trim();
}

void CudaDevice::BeginRange(const std::string& name) { nvtxRangePushA(name.c_str()); }
void CudaDevice::EndRange() { nvtxRangePop(); }

std::unique_ptr<Profiler> CudaDevice::OpenProfiler() {
  return std::make_unique<CudaProfiler>(ordinal_, profiler_turn_, tuning_memory_);
}

bool CudaDevice::IsCapturing(Stream stream) {
  const DeviceScope scope(ordinal_);
  return StreamIsCapturing(static_cast<cudaStream_t>(stream));
}

void CudaDevice::Execute(const std::shared_ptr<const Plan>& plan, const Operands& operands,
                         Stream stream) {
  const DeviceScope scope(ordinal_);
  auto* const cuda_stream = static_cast<cudaStream_t>(stream);
  captured_.Collect();
  if (StreamIsCapturing(cuda_stream)) {
    captured_.Run(plan, operands, cuda_stream);
  } else {
    eager_.Run(plan, operands, cuda_stream);
  }
}

// cudaFree waits for the work that may still read the memory, on any stream.
std::shared_ptr<char> CudaDevice::Keep(int64_t bytes, const Filling& fill, Stream stream) {
  const GuestScope scope(ordinal_);
  void* allocated = nullptr;
  const cudaError_t status = cudaMalloc(&allocated, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw OutOfMemory(
        Concat("out of memory: a prepared filter needs ", bytes, " bytes on the GPU"));
  }
  CheckStatus(status, "cudaMalloc");
  std::shared_ptr<char> memory(static_cast<char*>(allocated), [ordinal = ordinal_](char* kept) {
    ReleaseAsGuest(ordinal, [&] { cudaFree(kept); });
  });
  const OwnedStream own = IsCapturing(stream) ? NewStream() : OwnedStream();
  auto* const on = own ? own.get() : static_cast<cudaStream_t>(stream);
  fill(memory.get(), on);
  CheckStatus(cudaStreamSynchronize(on), "cudaStreamSynchronize");
  return memory;
}

void CudaDevice::Copy(const TensorDesc& from, const void* source, const TensorDesc& to,
                      void* target, Stream stream) {
  LaunchCopy(from, source, to, target, static_cast<cudaStream_t>(stream));
}

void CudaDevice::Resize(const Resizing& resizing, const void* source, void* target, Stream stream) {
  LaunchResize(resizing, source, target, static_cast<cudaStream_t>(stream));
}

void CudaDevice::ApplyEpilogue(const FlatEpilogue& epilogue, const Sums& sums,
                               const Operands& operands, Stream stream) {
  LaunchEpilogue(epilogue, sums, operands, static_cast<cudaStream_t>(stream));
}

void CudaDevice::Summarize(const FlatStatistics& statistics, const void* y, int gap, void* output,
                           void* workspace, Stream stream) {
  LaunchSummarize(statistics, y, gap, output, workspace, static_cast<cudaStream_t>(stream));
}

void CudaDevice::Resample(const FlatResampling& resampling, const void* input, void* output,
                          Stream stream) {
  LaunchResample(resampling, input, output, static_cast<cudaStream_t>(stream));
}

void CudaDevice::ApplySoftmax(const Softmax& softmax, const void* x, void* y, Stream stream) {
  const DeviceScope scope(ordinal_);
  LaunchSoftmax(softmax, x, y, static_cast<cudaStream_t>(stream));
}

}  // namespace tvm_cudnn
