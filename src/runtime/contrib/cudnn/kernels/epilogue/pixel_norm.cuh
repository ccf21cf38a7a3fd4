#ifndef TVM_CUDNN_KERNELS_EPILOGUE_PIXEL_NORM_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_PIXEL_NORM_CUH_

#include "kernels/common/pack.cuh"

namespace tvm_cudnn::kernel {

/// What normalizes one pixel's channels.
struct alignas(8) PixelNorm {
  /// From slots that kLanes lanes hold between them, kLaneStep apart. The whole warp calls it.
  template <class Config, int kLanes, int kLaneStep, typename Slot, int kCount>
  __device__ static PixelNorm Of(const Slot (&slots)[kCount]) {
    const auto mean_of = [&](const auto& add) {
      float sums[2] = {};
#pragma unroll
      for (int i = 0; i < kCount * 8; ++i) sums[i % 2] = add(sums[i % 2], slots[i / 8][i % 8]);
      float sum = sums[0] + sums[1];
#pragma unroll
      for (int gap = 1; gap < kLanes; gap *= 2) sum += __shfl_xor_sync(~0u, sum, gap * kLaneStep);
      return sum * (1.0F / (kLanes * kCount * 8));
    };
    const float mean = Config::kCentres ? mean_of([](float sum, float v) { return sum + v; }) : 0;
    const float variance =
        mean_of([&](float sum, float v) { return sum + (v - mean) * (v - mean); });
    return {mean, rsqrtf(variance + __uint_as_float(Config::kEpsilonBits))};
  }

  template <class Config>
  __device__ float Apply(float value) const {
    return !Config::kNormalizes ? value : (Config::kCentres ? value - mean : value) * factor;
  }

  float mean, factor;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_PIXEL_NORM_CUH_
