// Two pointwise layers on Hopper. A warpgroup takes 64 pixels through the wide channels, a chunk of
// 128 bytes at a time, and stores them only if they are an output.
//
//     x ── TMA ──> [ pixels ] ── WGMMA ──> epilogue ──> [ one chunk ] ── WGMMA ──> sums of all
//     chunks w ── TMA ──> [ a chunk of both filters ][ ... ]
#ifndef TVM_CUDNN_KERNELS_FAMILIES_PAIR_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_PAIR_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"
#include "kernels/epilogue/pixel_norm.cuh"
#include "kernels/loaders/pipeline.cuh"
#include "kernels/ptx/dependent_launch.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
class Pair {
 public:
  __device__ static void Run(const Addresses& last, const Addresses& first, const TensorMap& x,
                             const TensorMap& first_w, const TensorMap& last_w) {
    Pair block(first, last, (SharedAddress(SharedMemory<char>()) + 1023) / 1024 * 1024);
    block.pixels_.Init();
    block.weights_.Init();
    FenceAsyncProxy();
    __syncthreads();
    PrefetchWeights<First, Config::kThreads>(first);
    PrefetchWeights<Config>(last);
    SyncGridDependency();
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    if (warpgroup == kWarpgroups && threadIdx.x % 32 != 0) return;
#pragma unroll 1
    for (int tile = blockIdx.x; tile < CeilDiv(Config::kPixels, kTilePixels); tile += gridDim.x) {
      if (warpgroup < kWarpgroups) {
        block.Consume(tile, warpgroup);
      } else {
        block.Produce(tile, x, first_w, last_w);
      }
    }
  }

 private:
  using First = typename Config::First;

  static constexpr int kWarpgroups = Config::kWarpgroups, kTilePixels = kWarpgroups * 64;
  static constexpr int kSize = sizeof(typename First::Input::Bits);
  static constexpr int kChunk = 128 / kSize, kMiddle = First::kFilters, kFilters = Config::kFilters;
  static constexpr int kInputRows = CeilDiv(First::kChannels, kChunk);  // Of 128 bytes, in a pixel.
  static constexpr int kFirstBytes = kInputRows * kChunk * 128;
  static constexpr int kParts = CeilDiv(kFilters, 128), kPartFilters = kFilters / kParts;

  using Pixels = Pipeline<Config::kPixelStages, kInputRows * kTilePixels * 128, kWarpgroups * 4>;
  using Weights = Pipeline<Config::kWeightStages, kFirstBytes + kFilters * 128, kWarpgroups * 4>;
  static constexpr int kWide = Pixels::kBytes + Weights::kBytes,
                       kBarriers = kWide + kTilePixels * 128;
  static_assert(1024 + kBarriers + Pixels::kBarrierBytes + Weights::kBarrierBytes <=
                Config::kSharedBytes);

  __device__ Pair(const Addresses& first, const Addresses& last, unsigned base)
      : first_(first),
        last_(last),
        wide_(base + kWide),
        pixels_(base, base + kBarriers),
        weights_(base + Pixels::kBytes, base + kBarriers + Pixels::kBarrierBytes) {}

  __device__ void Produce(int tile, const TensorMap& x, const TensorMap& first_w,
                          const TensorMap& last_w) {
    pixels_.ProducerAcquire();
#pragma unroll
    for (int row = 0; row < kInputRows; ++row) {
      TmaLoadBox(pixels_.buffer() + row * kTilePixels * 128, x, pixels_.full(),
                 {row * kChunk, tile * kTilePixels, 0, 0, 0});
    }
    pixels_.Advance();
    if (Config::kWeightsStay && tile != blockIdx.x) return;
#pragma unroll 1
    for (int channel = 0; channel < kMiddle; channel += kChunk) {
      weights_.ProducerAcquire();
#pragma unroll
      for (int row = 0; row < kInputRows; ++row) {
        TmaLoadBox(weights_.buffer() + row * kChunk * 128, first_w, weights_.full(),
                   {row * kChunk, 0, 0, 0, channel / 32});
      }
      TmaLoadBox(weights_.buffer() + kFirstBytes, last_w, weights_.full(), {channel, 0, 0, 0, 0});
      weights_.Advance();
    }
  }

  /// Calls `body(vector, offset, channel)` for this lane's vectors among kCount channels from
  /// `first`.
  template <int kCount, int kChannels, typename Body>
  __device__ static void ForEachVector(unsigned pixel, int first, const Body& body) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = first + threadIdx.x % 4 * 8;
      const long long offset =
          Anchor(static_cast<long long>(pixel + half * 8) * kChannels + channel);
      if (Config::kPixels % kTilePixels != 0 && pixel + half * 8 >= Config::kPixels) continue;
#pragma unroll
      for (int more = 0; more < kCount; more += 32) {
        if (kChannels % kCount == 0 || first + more < kChannels)
          body((half * kCount + more) / 32, offset + more, channel + more);
      }
    }
  }

  /// The `i`th of a vector's sums. The filter's map makes them those of neighbouring channels.
  template <int kCount, typename Sum>
  __device__ static Sum SumOf(Sum* sums, int vector, int i) {
    return AfterWait(
        sums[vector % (kCount / 32) * 16 + i / 2 * 4 + vector / (kCount / 32) * 2 + i % 2]);
  }

  __device__ void PrefetchResidual(unsigned pixel, int first) const {
    if (first >= kMiddle) return;
    ForEachVector<kChunk, kMiddle>(pixel, first, [&](int, long long offset, int) {
      First::Epilogue::Prefetch(first_, {offset, 0});
    });
  }

  __device__ static void Release(unsigned barrier) {
    if (threadIdx.x % 32 == 0 && barrier != 0) MbarrierArrive(barrier);
  }

  // In place. Lanes 16 apart share a pixel, so eight neighbours reach all the banks.
  __device__ void ApplyPrologue(int warpgroup) const {
    using Slot = Pack<typename First::Input, 8>;
    constexpr int kSlots = First::kChannels / 16;
    const unsigned row = threadIdx.x / 32 * 16 + threadIdx.x % 16, half = threadIdx.x / 16 % 2;
    const auto address = [&](int i) {
      return pixels_.buffer() + (i / 4 * kTilePixels + row) * 128 +
             ((i % 4 * 2 + half) ^ row % 8) * 16;
    };
    Slot slots[kSlots];
#pragma unroll
    for (int i = 0; i < kSlots; ++i) slots[i] = Slot::InShared(address(i));
    const PixelNorm norm = First::kNormalizes ? PixelNorm::Of<First, 2, 16>(slots) : PixelNorm();
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      ResultsOf<8>(typename First::Prologue(), first_, 0, i * 16 + half * 8, [&](int j) {
        return norm.Apply<First>(slots[i][j]);
      }).StoreShared(address(i));
    }
    FenceAsyncProxy();
    WarpgroupSync(warpgroup);
  }

  __device__ void Consume(int tile, int warpgroup) {
    const unsigned row = warpgroup * 64 + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
    const unsigned pixel = tile * kTilePixels + row;
    const auto for_each_output = [&](const auto& body) {
      ForEachVector<kFilters, kFilters>(pixel, 0, body);
    };
    PrefetchResidual(pixel, 0);
    PrefetchResidual(pixel, kChunk);
    for_each_output([&](int, long long offset, int) {
      Config::Epilogue::Prefetch(last_, {offset, 0});
    });
    pixels_.ConsumerWait();
    if constexpr (First::kHasPrologue) ApplyPrologue(warpgroup);
    typename Config::Input::Sum sums[kParts][kPartFilters / 2] = {};
    const auto x = MatrixDescriptor(pixels_.buffer() + warpgroup * 64 * 128);
    const auto wide = MatrixDescriptor(wide_ + warpgroup * 64 * 128);
    unsigned held = 0;  // The stage of weights that the second product may still be reading.
#pragma unroll 1
    for (int first = 0; first < kMiddle; first += kChunk) {
      PrefetchResidual(pixel, first + 2 * kChunk);
      typename First::Input::Sum partial[kChunk / 2] = {};
      const auto w = MatrixDescriptor(weights_.buffer());
      weights_.ConsumerWait(Config::kWeightsStay);
      WgmmaFence();
#pragma unroll
      for (int step = 0; step < CeilDiv(First::kChannels * kSize, 32); ++step) {
        Wgmma(typename First::Input(), partial,
              Advanced(x, step / 4 * kTilePixels * 8 + step % 4 * 2),
              Advanced(w, step / 4 * kChunk * 8 + step % 4 * 2));
      }
      WgmmaCommit();
      WgmmaWait<0>();
      Release(held);
      if (first + kChunk >= kMiddle) Release(pixels_.empty());
      FinishChunk(partial, row, pixel, first);
      FenceAsyncProxy();
      WarpgroupSync(warpgroup);
      WgmmaFence();
#pragma unroll
      for (int i = 0; i < 4 * kParts; ++i) {
        Wgmma(typename Config::Input(), sums[i % kParts], Advanced(wide, i / kParts * 2),
              Advanced(w, (kFirstBytes + i % kParts * kPartFilters * 128) / 16 + i / kParts * 2));
      }
      WgmmaCommit();
      if constexpr (!Config::kWeightsStay) held = weights_.empty();
      weights_.Advance();
    }
    WgmmaWait<0>();
    Release(held);
    pixels_.Advance();
    Finish<2 * kFilters / 32, 8>(
        typename Config::Epilogue(), last_, for_each_output,
        [&](int vector, int i) { return SumOf<kFilters>(&sums[0][0], vector, i); });
  }

  // What hangs over reads the operands of the first pixel or channel, and meets weights of zero.
  template <typename Sum>
  __device__ void FinishChunk(Sum* partial, unsigned row, unsigned pixel, int first) const {
    constexpr int kSets = kChunk / 32;
    Pack<decltype(First::Epilogue::output_type()), 8> results[2 * kSets];
#pragma unroll
    for (int i = 0; i < 2 * kSets; ++i) {
      const unsigned place = i % kSets * 32 + threadIdx.x % 4 * 8, own = pixel + i / kSets * 8;
      const int channel = kMiddle % kChunk == 0 || first + place < kMiddle ? first + place : 0;
      const long long offset =
          (Config::kPixels % kTilePixels == 0 || own < Config::kPixels ? own : 0LL) * kMiddle +
          channel;
      results[i] = ResultsOf<8>(typename First::Epilogue(), first_, offset, channel,
                                [&](int j) { return SumOf<kChunk>(partial, i, j); });
      results[i].StoreShared(wide_ + (row + i / kSets * 8) * 128 + (place * kSize ^ row % 8 * 16));
    }
    if constexpr (First::kIsOutput) {
      ForEachVector<kChunk, kMiddle>(pixel, first, [&](int i, long long offset, int) {
        StoreAt(first_[Role::kY], offset, results[i]);
      });
    }
  }

  const Addresses &first_, &last_;
  unsigned wide_;
  Pixels pixels_;
  Weights weights_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_PAIR_CUH_
