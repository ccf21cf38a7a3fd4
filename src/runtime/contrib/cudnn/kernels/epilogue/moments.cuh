#ifndef TVM_CUDNN_KERNELS_EPILOGUE_MOMENTS_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_MOMENTS_CUH_

#include "kernels/common/addresses.cuh"
#include "kernels/common/axis.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/ptx/dependent_launch.cuh"
#include "problem/steps.h"

namespace tvm_cudnn::kernel {

/// Of some of a channel's values. `squares` adds up their squared deviations from the mean.
struct Moments {
  /// From the sums of the values' deviations from `origin`, and of their squares.
  __device__ static Moments About(float origin, float count, float sum, float squares) {
    const float mean = count == 0 ? 0 : step_math::Divide(sum, count);
    return {count, origin + mean, step_math::AtLeast(squares - sum * mean, 0.0F)};
  }

  float count, mean, squares;
};

/// A thread's moments of kCount channels. It sums deviations from its first values, since plain
/// squares would cancel where the mean is large.
template <int kCount, bool kVariance = true>
class RunningMoments {
 public:
  template <typename Values>
  __device__ void Add(const Values& values) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (kVariance && count_ == 0) first_[i] = values[i];
      const float deviation = values[i] - first_[i];
      sums_[i] += deviation;
      if (kVariance) squares_[i] += deviation * deviation;
    }
    count_ += 1;
  }

  /// For one channel.
  __device__ void Merge(const Moments& more) {
    if (count_ == 0) first_[0] = more.mean;
    const float deviation = more.mean - first_[0];
    sums_[0] += more.count * deviation;
    squares_[0] += more.squares + more.count * deviation * deviation;
    count_ += more.count;
  }

  __device__ Moments operator[](int i) const {
    return Moments::About(first_[i], count_, sums_[i], squares_[i]);
  }

 private:
  float count_ = 0, first_[kCount] = {}, sums_[kCount] = {}, squares_[kCount] = {};
};

constexpr int kMergedChannels = 8;

/// A block merges `[sample][part][channel]` over the parts, for kMergedChannels channels of one
/// sample, and calls `store(sample, channel, moments)`. `shared` has an element for each thread.
template <int kThreads, typename Store>
__device__ void MergeParts(const void* workspace, int parts, int channels, Moments* shared,
                           const Store& store) {
  constexpr int kRows = kThreads / kMergedChannels;
  const int sample = blockIdx.x / CeilDiv(channels, kMergedChannels);
  const int channel = blockIdx.x % CeilDiv(channels, kMergedChannels) * kMergedChannels +
                      threadIdx.x % kMergedChannels;
  SyncGridDependency();
  RunningMoments<1> own;
  if (channel < channels) {
#pragma unroll 8
    for (int part = threadIdx.x / kMergedChannels; part < parts; part += kRows) {
      const float* at =
          static_cast<const float*>(workspace) + ((sample * parts + part) * channels + channel) * 3;
      own.Merge({Read(at), Read(at + 1), Read(at + 2)});
    }
  }
  // Each round leaves an eighth of the rows.
#pragma unroll
  for (int rows = kRows; rows > 1; rows = CeilDiv(rows, 8)) {
    if (rows < kRows) __syncthreads();
    shared[threadIdx.x] = own[0];
    __syncthreads();
    own = {};
    const int left = CeilDiv(rows, 8) * kMergedChannels;
#pragma unroll
    for (int i = 0; i < 8 && i < rows; ++i) {
      if (threadIdx.x < left) own.Merge(shared[threadIdx.x + i * left]);
    }
  }
  if (threadIdx.x < kMergedChannels && channel < channels) store(sample, channel, own[0]);
}

/// Writes a channels-last result's statistics, from the kParts parts that a launch has left.
template <class Config>
struct MergeMoments {
  static constexpr int kWidth =
      Config::Epilogue::output() == Role::kY ? Config::kFilters : Config::kChannels;

  __device__ static void Store(const Addresses& operands, int sample, int channel,
                               const Moments& all) {
#pragma unroll
    for (int row = 0; row < Config::kStatisticsRows; ++row) {
      const float value[1] = {
          row == 0 ? all.mean : static_cast<float>(step_math::Divide(all.squares, all.count))};
      StoreAt(operands[Role::kStatistics],
              (sample * Config::kStatisticsRows + row) * kWidth + channel,
              Round(typename Config::Statistics(), value));
    }
  }

  template <typename... Earlier>
  __device__ static void Run(const Addresses& operands, const Earlier&...) {
    MergeParts<Config::kThreads>(operands.workspace, Config::kParts, kWidth,
                                 SharedMemory<Moments>(),
                                 [&](int sample, int channel, const Moments& all) {
                                   Store(operands, sample, channel, all);
                                 });
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_MOMENTS_CUH_
