#ifndef TVM_CUDNN_KERNELS_LOADERS_GROUPED_FILTER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_GROUPED_FILTER_CUH_

#include "kernels/common/pack.cuh"

namespace tvm_cudnn::kernel {

/// The weights of a thread's kVector channels. A filter comes channel by channel, so neighbouring
/// threads would read it far apart: a small one is read once into registers, and with kTransposed a
/// larger one goes through shared memory.
template <class Config>
class GroupedFilter : Config {
  using Config::kChannelsLast, Config::kGroupChannels, Config::kTaps, Config::kTransposed,
      Config::kVector;
  using Weight = typename Config::Input::Weight;
  using Bits = typename Weight::Bits;

 public:
  /// This thread is the `across`th of those that cover the span from channel `span`.
  __device__ GroupedFilter(const Bits* w, int span, int across) : across_(across) {
    const int channel = span + across * kVector;
    w_ = w + channel * kTaps;
    if constexpr (kTransposed) {
#pragma unroll 8
      for (int i = threadIdx.x; i < kSpan * kLength; i += Config::kThreads) {
        Pack<Weight, 1> weight;
        if (span + i / kLength < Config::kFilters) weight.Load(w + span * kLength + i);
        SharedMemory<float>()[i % kLength * kPitch + i / kLength] = weight[0];
      }
      __syncthreads();
    } else if constexpr (kChannelsLast) {
#pragma unroll
      for (int i = 0; i < kTaps; ++i) held_[i].Load(w_ + i * kVector);
    }
  }

  /// For each of the thread's channels, the weight of the group's input `member` at `tap`.
  __device__ void Get(int tap, int member, float (&weights)[kVector]) const {
    if (Config::kFlip) tap = kTaps - 1 - tap;
    if constexpr (kTransposed) {
      using Weights = Pack<Float32, kVector>;
      const Weights pack = reinterpret_cast<Weights*>(
          SharedMemory<float>() + (tap * kGroupChannels + member) * kPitch)[across_];
#pragma unroll
      for (int i = 0; i < kVector; ++i) weights[i] = pack[i];
    } else if constexpr (kChannelsLast) {
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        weights[i] = held_[(i * kTaps + tap) / kVector][(i * kTaps + tap) % kVector];
      }
    } else {
      Pack<Weight, 1> pack;
      pack.Load(w_ + tap);
      weights[0] = pack[0];
    }
  }

 private:
  static constexpr int kSpan = Config::kThreadsAcross * kVector;
  static constexpr int kLength = kTaps * kGroupChannels;
  static constexpr int kPitch = kSpan + kVector;  // The extra spreads the writes over the banks.

  const Bits* w_;
  int across_;
  Pack<Weight, kVector> held_[kChannelsLast && !kTransposed ? kTaps : 1];
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_GROUPED_FILTER_CUH_
