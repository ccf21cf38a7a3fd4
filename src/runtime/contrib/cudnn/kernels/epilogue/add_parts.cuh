#ifndef TVM_CUDNN_KERNELS_EPILOGUE_ADD_PARTS_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_ADD_PARTS_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

/// Adds up the kParts parts of a filter's gradient that lie in the workspace, always in the same
/// order. A block has 32 weights, and each of its warps a share of the parts.
template <class Config>
struct AddParts {
  __device__ static void Run(const Addresses& operands) {
    constexpr int kWeights = Config::kFilters * Config::kGroupChannels * Config::kTaps;
    constexpr int kWarps = Config::kThreads / 32;
    const int weight = blockIdx.x * 32 + threadIdx.x % 32;
    SyncGridDependency();
    float sum = 0;
#pragma unroll 8
    for (int part = threadIdx.x / 32; part < Config::kParts; part += kWarps) {
      if (weight < kWeights)
        sum += Read(static_cast<const float*>(operands.workspace) + part * kWeights + weight);
    }
    SharedMemory<float>()[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= 32 || weight >= kWeights) return;
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) sum += SharedMemory<float>()[warp * 32 + threadIdx.x];
    Finish<1, 1>(
        typename Config::Epilogue(), operands, [&](const auto& body) { body(0, weight, 0); },
        [&](int, int) { return sum; });
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_ADD_PARTS_CUH_
