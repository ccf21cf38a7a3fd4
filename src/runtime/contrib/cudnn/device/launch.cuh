#ifndef TVM_CUDNN_DEVICE_LAUNCH_CUH_
#define TVM_CUDNN_DEVICE_LAUNCH_CUH_

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "device/status.h"
#include "support/ceil_div.h"

namespace tvm_cudnn {

inline constexpr int kBlockThreads = 256;

/// Calls `body` with each index below `count` that falls to this thread.
template <typename Body>
__device__ __forceinline__ void ForEachIndex(int64_t count, const Body& body) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) body(i);
}

/// Combines the values of `kThreads` neighbouring threads, in a fixed order, and gives each the
/// result. They are one thread, a warp or a block.
template <int kThreads, typename T, typename Combine>
__device__ __forceinline__ T Reduce(T value, const Combine& combine) {
  constexpr int kWarp = 32;
  static_assert(kThreads == 1 || kThreads == kWarp || kThreads == kBlockThreads);
#pragma unroll
  for (int gap = 1; gap < kThreads && gap < kWarp; gap *= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, gap));
  }
  if constexpr (kThreads > kWarp) {
    __shared__ T parts[kThreads / kWarp];
    __syncthreads();
    if (threadIdx.x % kWarp == 0) parts[threadIdx.x / kWarp] = value;
    __syncthreads();
    value = parts[0];
#pragma unroll
    for (int i = 1; i < kThreads / kWarp; ++i) value = combine(value, parts[i]);
  }
  return value;
}

/// Launches a kernel that uses ForEachIndex, and that takes `count` as its first parameter.
template <typename Kernel, typename... Arguments>
void LaunchOver(int64_t count, cudaStream_t stream, Kernel kernel, const Arguments&... arguments) {
  if (count == 0) return;
  const auto blocks =
      static_cast<unsigned>(std::min<int64_t>(CeilDiv(count, kBlockThreads), 1 << 22));
  kernel<<<blocks, kBlockThreads, 0, stream>>>(count, arguments...);
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

/// A programmatic dependent launch, if the kernel's code for this GPU has SyncGridDependency's
/// wait.
template <typename... Parameters, typename... Arguments>
void LaunchDependent(void (*kernel)(Parameters...), int64_t blocks, cudaStream_t stream,
                     const Arguments&... arguments) {
  if (blocks == 0) return;
  int device = 0;
  CheckStatus(cudaGetDevice(&device), "cudaGetDevice");
  thread_local std::map<std::pair<decltype(kernel), int>, int> versions;
  int& version = versions[{kernel, device}];
  if (version == 0) {
    cudaFuncAttributes attributes{};
    CheckStatus(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
    version = attributes.ptxVersion;
  }
  cudaLaunchAttribute dependent{cudaLaunchAttributeProgrammaticStreamSerialization};
  dependent.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch = {dim3(static_cast<unsigned>(blocks)),
                                     dim3(kBlockThreads),
                                     0,
                                     stream,
                                     &dependent,
                                     version >= 90 ? 1U : 0U};
  CheckStatus(cudaLaunchKernelEx(&launch, kernel, arguments...), "launching a kernel");
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_DEVICE_LAUNCH_CUH_
