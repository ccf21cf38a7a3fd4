// From compute capability 9.0, a kernel may start while the one before it runs, and must then wait
// before it reads. These two expose and contain library kernels that do not.
#include "device/launch.cuh"
#include "device/utility_kernels.h"

namespace tvm_cudnn {
namespace {

// The first output depends on the first elements of every input, and is always verified.
constexpr int64_t kSpoiledBytes = 2048;
// Long enough for the host to launch the next kernel.
[[maybe_unused]] constexpr int kDelayUs = 150;

struct Spoiled {
  Bytes parts[3 * kRoleCount];  // No kernel runs more members of a chain.
};

__global__ void Invert(Spoiled spoiled, bool late) {
#if __CUDA_ARCH__ >= 900
  if (late) {
    cudaTriggerProgrammaticLaunchCompletion();
    for (int i = 0; i < kDelayUs; ++i) __nanosleep(1000);
  }
#endif
  for (const Bytes& part : spoiled.parts) {
    ForEachIndex(part.size, [&](int64_t i) { part.data[i] = ~part.data[i]; });
  }
}

__global__ void Fence() {}

}  // namespace

void LaunchLateWrite(const Inputs& inputs, cudaStream_t stream) {
  Spoiled spoiled;
  for (size_t i = 0; i < std::min(inputs.size(), std::size(spoiled.parts)); ++i) {
    spoiled.parts[i] = {inputs[i].data, std::min(inputs[i].size, kSpoiledBytes)};
  }
  for (const bool late : {false, true}) Invert<<<1, kBlockThreads, 0, stream>>>(spoiled, late);
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

void LaunchFence(cudaStream_t stream) {
  Fence<<<1, 1, 0, stream>>>();
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

}  // namespace tvm_cudnn
