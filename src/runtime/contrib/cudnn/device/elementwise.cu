#include <cuda_fp16.h>

#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "kernels/epilogue/any.cuh"
#include "problem/bits.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int kVectorLength = 8;

// As many blocks as a multiprocessor holds, since each thread has only one load in flight.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kResidentThreads = 2048;
#else
constexpr int kResidentThreads = 1024;
#endif
template <typename Real>
constexpr int kEpilogueBlocks = std::is_same_v<Real, float> ? kResidentThreads / kBlockThreads : 4;

__global__ void Fill(int64_t count, void* data, SeededValues values) {
  ForEachIndex(count, [&](int64_t i) {
    StoreAt(data, i, kernel::AnyPack<float, 1>{{values.dtype}, {values(i)}});
  });
}

__global__ void AddWindows(int64_t count, const __grid_constant__ FlatEpilogue epilogue,
                           const __grid_constant__ Operands operands, const float* sums,
                           const __grid_constant__ FlatWindows windows) {
  ForEachIndex(count, [&](int64_t offset) {
    const float sum[1] = {windows.SumAt(sums, offset)};
    kernel::AnyEpilogue{epilogue}.FinishAt(operands, offset, sum);
  });
}

// For a vector with an infinite float16 sum, which may be finite in float32. It almost never runs.
__device__ __forceinline__ void SumAgainAndFinish(const FlatConvolution& convolution,
                                                  const FlatEpilogue& epilogue,
                                                  const Operands& operands, const void* sums,
                                                  int64_t first, int count) {
  const auto* left = static_cast<const __half*>(operands[convolution.inputs[0]]);
  const auto* right = static_cast<const __half*>(operands[convolution.inputs[1]]);
#pragma unroll 1
  for (int64_t offset = first; offset < first + count; ++offset) {
    float sum[1] = {__half2float(static_cast<const __half*>(sums)[offset])};
    if (isinf(sum[0])) {
      sum[0] = 0;
      convolution.ForEachProductBeforeEpilogue(offset, [&](int64_t i, int64_t j) {
        sum[0] += __half2float(left[i]) * __half2float(right[j]);
      });
    }
    kernel::AnyEpilogue{epilogue}.FinishAt(operands, offset, sum);
  }
}

// The bound on blocks keeps SumAgainAndFinish from lowering the occupancy. A thread has one vector:
// with a loop around this, or a call in it, the compiler spills every value to local memory.
template <typename Real, int kCount>
__global__ void __launch_bounds__(kBlockThreads, kEpilogueBlocks<Real>)
    Epilogue(const __grid_constant__ FlatEpilogue epilogue,
             const __grid_constant__ Operands operands, DType sums_dtype, const void* sums,
             const __grid_constant__ std::optional<FlatConvolution> origin) {
  const int64_t offset = (int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) * kCount;
  if (offset >= epilogue.elements) return;
  Real values[kCount];
  LoadValues(kernel::AnyType{sums_dtype}, sums, offset, values);
  if constexpr (std::is_same_v<Real, float>) {
    bool overflowed = false;
#pragma unroll
    for (const float value : values) overflowed |= isinf(value);
    if (overflowed && origin) {
      return SumAgainAndFinish(*origin, epilogue, operands, sums, offset, kCount);
    }
  }
  kernel::AnyEpilogue{epilogue}.FinishAt(operands, offset, values);
}

}  // namespace

void LaunchFill(void* data, int64_t count, const SeededValues& values, cudaStream_t stream) {
  LaunchOver(count, stream, Fill, data, values);
}

void LaunchEpilogue(const FlatEpilogue& epilogue, const Sums& sums, const Operands& operands,
                    cudaStream_t stream) {
  if (sums.windows != nullptr) {
    return LaunchOver(epilogue.elements, stream, AddWindows, epilogue, operands,
                      static_cast<const float*>(sums.data), *sums.windows);
  }
  const auto origin = sums.origin != nullptr ? std::optional(*sums.origin) : std::nullopt;
  const auto launch = [&](auto function, int length) {
    const int64_t blocks = (epilogue.elements / length + kBlockThreads - 1) / kBlockThreads;
    if (blocks == 0) return;
    function<<<blocks, kBlockThreads, 0, stream>>>(epilogue, operands, sums.dtype, sums.data,
                                                   origin);
    CheckStatus(cudaGetLastError(), "launching a kernel");
  };
  const int64_t run = epilogue.channel_stride == 1 ? epilogue.channels : epilogue.channel_stride;
  if (IsInteger(sums.dtype) || sums.dtype == DType::kFloat64) {
    launch(Epilogue<double, 1>, 1);  // float32 cannot hold every int32.
  } else if (run % kVectorLength == 0) {
    launch(Epilogue<float, kVectorLength>, kVectorLength);
  } else {
    launch(Epilogue<float, 1>, 1);
  }
}

}  // namespace tvm_cudnn
