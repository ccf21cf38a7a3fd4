#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "kernels/common/any_type.cuh"
#include "kernels/ptx/dependent_launch.cuh"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

template <typename Index, typename Real, int kCount>
__global__ void __launch_bounds__(kBlockThreads)
    Resample(Index outputs, const __grid_constant__ FlatResampling flat, const void* input,
             void* output) {
  const int64_t first = (int64_t{blockIdx.x} * kBlockThreads + threadIdx.x) * kCount;
  kernel::SyncGridDependency();
  if (first >= outputs) return;
  kernel::AnyPack<Real, kCount> largest{{flat.dtype}};
#pragma unroll
  for (Real& value : largest.values) value = -INFINITY;
  const Index place = flat.ForEachInput(static_cast<Index>(first), [&](Index offset) {
    Real values[kCount];
    LoadValues(largest.type, input, offset, values);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (values[i] > largest.values[i] || isnan(values[i])) largest.values[i] = values[i];
    }
  });
  StoreAt(output, place, largest);
}

}  // namespace

void LaunchResample(const FlatResampling& flat, const void* input, void* output,
                    cudaStream_t stream) {
  constexpr int kVector = 8;
  const int64_t outputs = flat.outputs();
  const auto launch = [&](auto function, int length) {
    LaunchDependent(function, CeilDiv(outputs / length, kBlockThreads), stream, outputs, flat,
                    input, output);
  };
  int64_t inputs = flat.samples;
  int64_t width = flat.channels;
  for (const FlatResampling::Axis& axis : flat.axes) {
    inputs *= axis.inputs;
    width *= axis.shuffle;
  }
  const int64_t span = std::max(inputs * (width + flat.input_gap),
                                outputs / flat.channels * (flat.channels + flat.output_gap));
  if (flat.channels_last && SizeOf(flat.dtype) <= 2 && flat.channels % kVector == 0 &&
      span <= INT32_MAX) {
    launch(Resample<int, float, kVector>, kVector);
  } else {
    launch(Resample<int64_t, double, 1>, 1);  // float32 cannot hold every int32.
  }
}

}  // namespace tvm_cudnn
