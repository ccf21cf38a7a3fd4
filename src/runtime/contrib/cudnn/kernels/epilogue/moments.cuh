#ifndef TVM_CUDNN_KERNELS_EPILOGUE_MOMENTS_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_MOMENTS_CUH_

#include "kernels/common/addresses.cuh"
#include "kernels/common/axis.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

/// Of some of a channel's values. `squares` adds up their squared deviations from the mean.
struct Moments {
  __device__ void Merge(const Moments& other) {
    if (other.count == 0) return;
    const float share = other.count / (count + other.count);
    const float gap = other.mean - mean;
    squares += other.squares + gap * count * share * gap;
    mean += gap * share;
    count += other.count;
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

  __device__ Moments operator[](int i) const {
    const float mean = sums_[i] * (count_ == 0 ? 0 : 1 / count_);
    const float squares = squares_[i] - sums_[i] * mean;
    return {count_, first_[i] + mean, squares < 0 ? 0 : squares};
  }

 private:
  float count_ = 0, first_[kCount] = {}, sums_[kCount] = {}, squares_[kCount] = {};
};

/// A block merges rows of `width` channels in shared memory into the first, in a fixed order. The
/// count of rows is a power of two.
template <int kThreads>
__device__ void MergeRows(Moments* rows, int count, int width) {
  __syncthreads();
  for (int half = count / 2 * width; half >= width; half /= 2) {
    for (int i = threadIdx.x; i < half; i += kThreads) rows[i].Merge(rows[i + half]);
    __syncthreads();
  }
}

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
  Moments own{};
  if (channel < channels) {
#pragma unroll 4
    for (int part = threadIdx.x / kMergedChannels; part < parts; part += kRows) {
      const float* at =
          static_cast<const float*>(workspace) + ((sample * parts + part) * channels + channel) * 3;
      own.Merge({Read(at), Read(at + 1), Read(at + 2)});
    }
  }
  shared[threadIdx.x] = own;
  MergeRows<kThreads>(shared, kRows, kMergedChannels);
  if (threadIdx.x < kMergedChannels && channel < channels)
    store(sample, channel, shared[threadIdx.x]);
}

/// Writes a channels-last result's statistics, from the kParts parts that a launch has left.
template <class Config>
struct MergeMoments {
  template <typename... Earlier>
  __device__ static void Run(const Addresses& operands, const Earlier&...) {
    constexpr int kWidth =
        Config::Epilogue::output() == Role::kY ? Config::kFilters : Config::kChannels;
    const auto store = [&](int sample, int channel, const Moments& all) {
#pragma unroll
      for (int row = 0; row < Config::kStatisticsRows; ++row) {
        const float value[1] = {row == 0 ? all.mean : all.squares / all.count};
        StoreAt(operands[Role::kStatistics],
                (sample * Config::kStatisticsRows + row) * kWidth + channel,
                Round(typename Config::Statistics(), value));
      }
    };
    MergeParts<Config::kThreads>(operands.workspace, Config::kParts, kWidth,
                                 SharedMemory<Moments>(), store);
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_MOMENTS_CUH_
