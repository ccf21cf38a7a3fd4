#ifndef TVM_CUDNN_KERNELS_LOADERS_GROUPED_FILTER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_GROUPED_FILTER_CUH_

#include "kernels/common/axis.cuh"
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
    w_ = w + (Config::kFilters % kSpan == 0 || channel < Config::kFilters ? channel : 0) * kTaps;
    if constexpr (kTransposed && kSame<Weight, Int8>) {
      constexpr int kWords = kTaps / kRowTaps * kRowWords * kGroupChannels;
#pragma unroll 4
      for (int i = threadIdx.x; i < kSpan * kWords; i += Config::kThreads) {
        const unsigned filter = span + i / kWords, word = i % kWords / kGroupChannels;
        SharedMemory<unsigned>()[i % kWords * kPitch + i / kWords] =
            Four(word / kRowWords, word % kRowWords * 4, [&](int tap) {
              const int place = filter * kLength + tap * kGroupChannels + i % kGroupChannels;
              return filter < Config::kFilters ? Read(w + place) : 0;
            });
      }
      __syncthreads();
    } else if constexpr (kTransposed) {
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
      const auto pack = SharedRow(tap, member);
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

  /// The same for integers, as words of four taps of one row of the filter, from `first` on.
  __device__ void GetFour(int row, int first, int member, unsigned (&weights)[kVector]) const {
    if constexpr (kTransposed) {
      const auto pack = SharedRow(row * kRowWords + first / 4, member);
#pragma unroll
      for (int i = 0; i < kVector; ++i) weights[i] = pack.words[i];
    } else {
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        weights[i] = Four(row, first, [&](int tap) -> unsigned {
          if constexpr (!kChannelsLast) return Read(w_ + tap);
          const int place = i * kTaps + tap;
          return held_[place / kVector].words[place % kVector / 4] >> place % kVector % 4 * 8 &
                 0xFF;
        });
      }
    }
  }

 private:
  static constexpr int kRowTaps = Config::Width::kTaps;
  static constexpr int kRowWords = CeilDiv(kRowTaps, 4);
  static constexpr int kSpan = Config::kThreadsAcross * kVector;
  static constexpr int kLength = kTaps * kGroupChannels;
  static constexpr int kPitch = kSpan + kVector;  // The extra spreads the writes over the banks.

  __device__ Pack<Float32, kVector> SharedRow(int row, int member) const {
    float* const words = SharedMemory<float>() + (row * kGroupChannels + member) * kPitch;
    return reinterpret_cast<Pack<Float32, kVector>*>(words)[across_];
  }

  template <typename ByteAt>
  __device__ static unsigned Four(int row, int first, const ByteAt& byte_at) {
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int tap = row * kRowTaps + first + i;
      if (first + i < kRowTaps) word |= byte_at(Config::kFlip ? kTaps - 1 - tap : tap) << 8 * i;
    }
    return word;
  }

  const Bits* w_;
  int across_;
  Pack<Weight, kVector> held_[kChannelsLast && !kTransposed ? kTaps : 1];
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_GROUPED_FILTER_CUH_
