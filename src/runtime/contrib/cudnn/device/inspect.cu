#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "problem/bits.h"

namespace tvm_cudnn {
namespace {

constexpr int kBlocks = 1024;

template <typename Bits>
__global__ void Inspect(const Bits* data, int64_t count, uint64_t largest_bits, int64_t* words,
                        int64_t samples) {
  ForEachIndex(samples, [&](int64_t i) { words[i] = data[words[i]]; });
  unsigned long long census = 0;
  ForEachIndex(count, [&](int64_t i) { census += CensusOf(data[i], largest_bits); });
  census = Reduce<kBlockThreads>(census, [](auto a, auto b) { return a + b; });
  if (threadIdx.x == 0) atomicAdd(reinterpret_cast<unsigned long long*>(words + samples), census);
}

}  // namespace

void LaunchInspect(DType dtype, const void* data, int64_t count, int64_t* words, int64_t samples,
                   cudaStream_t stream) {
  WithBits(dtype, [&](auto zero) {
    Inspect<<<kBlocks, kBlockThreads, 0, stream>>>(static_cast<const decltype(zero)*>(data), count,
                                                   InfoOf(dtype).largest_bits, words, samples);
  });
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

}  // namespace tvm_cudnn
