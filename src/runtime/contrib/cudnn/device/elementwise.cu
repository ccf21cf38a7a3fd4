#include <cuda_fp16.h>

#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "kernels/epilogue/any.cuh"
#include "kernels/ptx/dependent_launch.cuh"
#include "problem/bits.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int kVectorLength = 8;

// For each thread, which reads the list of steps once for all. More long ones would spill.
constexpr int VectorsOf(int length) { return length > 1 ? 2 : 4; }

__global__ void Fill(int64_t count, void* data, SeededValues values) {
  ForEachIndex(count, [&](int64_t i) {
    StoreAt(data, i, kernel::AnyPack<float, 1>{{values.dtype}, {values(i)}});
  });
}

__global__ void AddWindows(int64_t count, const __grid_constant__ FlatEpilogue epilogue,
                           const __grid_constant__ MemberOperands operands, const float* sums,
                           const __grid_constant__ FlatWindows windows) {
  ForEachIndex(count, [&](int64_t offset) {
    kernel::AnyEpilogue{epilogue}.FinishAt(operands, offset, windows.SumAt(sums, offset));
  });
}

// For vectors with an infinite float16 sum, which may be finite in float32. It almost never runs.
template <int kCount>
__device__ __forceinline__ void SumAgainAndFinish(const FlatConvolution& convolution,
                                                  const FlatEpilogue& epilogue,
                                                  const MemberOperands& operands, const void* sums,
                                                  int64_t first, int64_t step, int64_t last) {
  const auto* left = static_cast<const __half*>(operands[convolution.inputs[0]]);
  const auto* right = static_cast<const __half*>(operands[convolution.inputs[1]]);
#pragma unroll 1
  for (int each = 0; first + each / kCount * step <= last; ++each) {
    const int64_t offset = first + each / kCount * step + each % kCount;
    float sum = __half2float(static_cast<const __half*>(sums)[offset]);
    if (isinf(sum)) {
      sum = 0;
      convolution.ForEachProductBeforeEpilogue(offset, [&](int64_t i, int64_t j) {
        sum += __half2float(left[i]) * __half2float(right[j]);
      });
    }
    kernel::AnyEpilogue{epilogue}.FinishAt(operands, offset, sum);
  }
}

// Exact below 2^50, in a tenth of the instructions of an integer division.
struct Divisor {
  explicit Divisor(int64_t value = 1) : inverse(1 / static_cast<double>(value)) {}

  __device__ int64_t Into(int64_t number) const {
    return static_cast<int64_t>((static_cast<double>(number) + 0.5) * inverse);
  }

  double inverse;
};

// The output as planes: a sample's channel, or channels last a sample or the whole. A thread's
// vectors lie `step` apart in one of them, and have the same channels.
struct Planes {
  Planes(const FlatEpilogue& epilogue, int length) {
    const bool channels_last = epilogue.channel_stride == 1;
    const int64_t period = channels_last ? epilogue.channels : length;
    size = !channels_last        ? epilogue.channel_stride
           : epilogue.per_sample ? epilogue.sample_elements
                                 : epilogue.elements;
    step = CeilDiv(size / period, VectorsOf(length)) * period;
    count = epilogue.elements / size;
    by_step = Divisor(step);
    by_channels = Divisor(epilogue.channels);
  }

  int64_t count, size, step;
  Divisor by_step, by_channels;
};

template <typename Real, int kCount>
__global__ void __launch_bounds__(kBlockThreads, kCount > 1 ? 4 : 3)
    Epilogue(const __grid_constant__ FlatEpilogue epilogue,
             const __grid_constant__ MemberOperands operands, Planes planes, Sums sums,
             const __grid_constant__ std::optional<FlatConvolution> origin) {
  constexpr int kVectors = VectorsOf(kCount);
  const int64_t index = (int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) * kCount;
  const int64_t plane = planes.by_step.Into(index);
  const int64_t end = (plane + 1) * planes.size;
  kernel::Places<kCount, kVectors> at{{index + plane * (planes.size - planes.step)}};
#pragma unroll
  for (int i = 1; i < kVectors; ++i) {  // One that does not exist repeats the one before.
    const int64_t next = at.offsets[i - 1] + planes.step;
    at.offsets[i] = next < end ? next : at.offsets[i - 1];
  }
  const bool channels_last = epilogue.channel_stride == 1;
  const int64_t number = channels_last ? at.offsets[0] : plane;
  const int64_t row = planes.by_channels.Into(number);
  const int64_t sample = !epilogue.per_sample ? 0 : channels_last ? plane : row;
  const kernel::Places<kCount, 1> channel{{number + (sample - row) * epilogue.channels}};
  auto from = at;
  if (sums.gap != 0) {
#pragma unroll
    for (long long& offset : from.offsets) offset += planes.by_channels.Into(offset) * sums.gap;
  }

  kernel::SyncGridDependency();
  if (plane >= planes.count) return;
  Real values[kVectors * kCount];
  LoadValues(kernel::AnyType{sums.dtype}, sums.data, from, values);
  if constexpr (std::is_same_v<Real, float>) {
    if (origin) {
      bool overflowed = false;
#pragma unroll
      for (const float value : values) overflowed |= isinf(value);
      if (overflowed)
        return SumAgainAndFinish<kCount>(*origin, epilogue, operands, sums.data, at.offsets[0],
                                         planes.step, at.offsets[kVectors - 1]);
    }
  }
  kernel::Finish<1, kVectors * kCount>(
      kernel::AnyEpilogue{epilogue}, operands, [&](const auto& body) { body(0, at, channel); },
      [&](int, int i) { return values[i]; });
}

}  // namespace

void LaunchFill(void* data, int64_t count, const SeededValues& values, cudaStream_t stream) {
  LaunchOver(count, stream, Fill, data, values);
}

void LaunchEpilogue(const FlatEpilogue& epilogue, const Sums& sums, const Operands& operands,
                    cudaStream_t stream) {
  if (epilogue.norm != Norm::kNone) return LaunchNormalize(epilogue, sums, operands, stream);
  if (sums.windows != nullptr) {
    return LaunchOver(epilogue.elements, stream, AddWindows, epilogue, operands,
                      static_cast<const float*>(sums.data), *sums.windows);
  }
  const auto origin = sums.origin != nullptr ? std::optional(*sums.origin) : std::nullopt;
  const auto launch = [&](auto function, int length) {
    if (epilogue.elements == 0) return;
    const Planes planes(epilogue, length);
    const int64_t blocks = CeilDiv(planes.count * planes.step / length, kBlockThreads);
    LaunchDependent(function, blocks, stream, epilogue, operands, planes, sums, origin);
  };
  const int64_t run = epilogue.channel_stride == 1 ? epilogue.channels : epilogue.channel_stride;
  if (IsInteger(sums.dtype) || sums.dtype == DType::kFloat64) {
    launch(Epilogue<double, 1>, 1);  // float32 cannot hold every int32.
  } else if (run % kVectorLength == 0 && sums.gap % kVectorLength == 0) {
    launch(Epilogue<float, kVectorLength>, kVectorLength);
  } else {
    launch(Epilogue<float, 1>, 1);
  }
}

}  // namespace tvm_cudnn
