#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "kernels/epilogue/any.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn {
namespace {

// Each pixel has `lanes` neighbouring threads. They read it three times, twice from the L1 cache.
template <int kCount>
__global__ void __launch_bounds__(kBlockThreads)
    Normalize(const __grid_constant__ FlatEpilogue prologue,
              const __grid_constant__ MemberOperands operands, Sums x, int64_t pixels,
              int log_lanes) {
  const int lanes = 1 << log_lanes;
  const int64_t pixel = (int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) >> log_lanes;
  const int64_t stride = kCount > 1 ? 1 : prologue.channel_stride;
  const auto channels = static_cast<int>(prologue.channels);
  const int64_t first = pixel / stride * (channels * stride) + pixel % stride;
  const auto for_each = [&](const auto& body) {
    for (int64_t c = (threadIdx.x & (lanes - 1)) * kCount; c < channels && pixel < pixels;
         c += lanes * kCount) {
      float values[kCount];
      LoadValues(kernel::AnyFloat{x.dtype}, x.data, first + pixel * x.gap + c * stride, values);
      body(c, values);
    }
  };
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for_each([&](int64_t, const auto& values) {
#pragma unroll
      for (const float value : values) sum += term(value);
    });
    for (int gap = 1; gap < lanes; gap *= 2) sum += __shfl_xor_sync(~0U, sum, gap);
    return sum / static_cast<float>(channels);
  };
  kernel::SyncGridDependency();
  const float mean = prologue.norm == Norm::kLayer ? mean_of([](float v) { return v; }) : 0;
  const float factor = rsqrtf(mean_of([&](float v) { return (v - mean) * (v - mean); }) +
                              static_cast<float>(prologue.epsilon));
  const int64_t row = prologue.per_sample ? first / prologue.sample_elements * channels : 0;
  for_each([&](int64_t c, const auto& values) {
    kernel::Finish<1, kCount>(
        kernel::AnyEpilogue{prologue}, operands,
        [&](const auto& body) { body(0, first + c * stride, row + c); },
        [&](int, int i) { return (values[i] - mean) * factor; });
  });
}

}  // namespace

void LaunchNormalize(const FlatEpilogue& prologue, const Sums& x, const Operands& operands,
                     cudaStream_t stream) {
  constexpr int kVector = 8;
  const bool channels_last = prologue.channel_stride == 1;
  const int length = channels_last && (prologue.channels | x.gap) % kVector == 0 ? kVector : 1;
  int log_lanes = 0;
  while (channels_last && log_lanes < 5 && 4 * length << log_lanes <= prologue.channels)
    ++log_lanes;
  const int64_t pixels = prologue.elements / prologue.channels;
  LaunchDependent(length > 1 ? Normalize<kVector> : Normalize<1>,
                  CeilDiv(pixels << log_lanes, kBlockThreads), stream, prologue, operands, x,
                  pixels, log_lanes);
}

}  // namespace tvm_cudnn
