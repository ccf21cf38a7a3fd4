// Depthwise convolutions with any multiplier, and groups of a few channels. A thread sums a tile of
// kRows x kColumns outputs for kVector channels. Channels last, a sheet of threads shares weights:
//
//                 <- a span: kThreadsAcross * kVector channels ->
//     tile 0      [thread] [thread] ... [thread]
//     tile 1      [thread] [thread] ... [thread]      kSpanTiles tiles
//
// With statistics a block is one sheet, and a sample has kParts of them for each span.
#ifndef TVM_CUDNN_KERNELS_FAMILIES_GROUPED_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_GROUPED_CUH_

#include "kernels/epilogue/fixed.cuh"
#include "kernels/epilogue/moments.cuh"
#include "kernels/loaders/grouped_filter.cuh"
#include "kernels/loaders/row_loader.cuh"
#include "kernels/mainloops/fma_loop.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
struct Grouped : Config {
  using Config::kChannelsLast, Config::kColumns, Config::kFilters, Config::kRows,
      Config::kSpanTiles, Config::kThreadsAcross, Config::kVector;
  using typename Config::Depth, typename Config::Height, typename Config::Input,
      typename Config::Width;
  using Loader = RowLoader<Config>;
  using Loop = FmaLoop<Config>;

  static constexpr int kSpan = kThreadsAcross * kVector;
  static constexpr int kSpans = CeilDiv(kFilters, kSpan);
  static constexpr int kOutputPixelStride = kChannelsLast ? kFilters : 1;

  __device__ static int TilesAcross() { return CeilDiv(Width::Outputs(), kColumns); }
  __device__ static int TilesDown() { return CeilDiv(Height::Outputs(), kRows); }

  __device__ static void Run(const Addresses& operands) {
    const int tiles = TilesAcross() * TilesDown() * Depth::Outputs();
    const unsigned id = blockIdx.x * Config::kThreads + threadIdx.x;
    const unsigned sheet = id / (kThreadsAcross * kSpanTiles);
    const int across = id % kThreadsAcross;
    const int span = (kChannelsLast ? sheet : id / tiles) % kSpans * kSpan;
    const int channel = span + across * kVector;
    const unsigned tile =
        kChannelsLast ? sheet / kSpans * kSpanTiles + id / kThreadsAcross % kSpanTiles : id;
    SyncGridDependency();
    const GroupedFilter<Config> filter(operands.Get<Input>(Role::kW), span, across);
    if constexpr (Config::kStatisticsRows == 0) {
      const long long image = tile / (kChannelsLast ? tiles : tiles * kFilters);
      if (image >= Config::Batch::Get() || channel >= kFilters) return;
      RunTile(operands, filter, image, tile % tiles, channel, Unobserved());
    } else {
      constexpr int kSlots = Config::kParts * kSpanTiles;
      RunningMoments<kVector, (Config::kStatisticsRows > 1)> moments;
      if (tile % kSlots < tiles && channel < kFilters) {
        RunTile(operands, filter, tile / kSlots, tile % kSlots, channel, moments);
      }
      Leave(operands, moments, sheet / kSpans, span);
    }
  }

  // Merges the sheet's moments. They are the `part`th over the whole batch.
  template <class Running>
  __device__ static void Leave(const Addresses& operands, const Running& moments, int part,
                               int span) {
    Moments* const shared = SharedMemory<Moments>();
    if constexpr (Config::kTransposed) __syncthreads();  // The weights were there.
#pragma unroll
    for (int i = 0; i < kVector; ++i) shared[threadIdx.x * kVector + i] = moments[i];
    __syncthreads();
    for (int i = threadIdx.x; i < kSpan && span + i < kFilters; i += Config::kThreads) {
      RunningMoments<1> all;
#pragma unroll 8
      for (int tile = 0; tile < kSpanTiles; ++tile) all.Merge(shared[tile * kSpan + i]);
      if constexpr (Config::kParts == 1) {
        MergeMoments<Config>::Store(operands, part, span + i, all[0]);
      } else {
        static_cast<Moments*>(operands.workspace)[part * kFilters + span + i] = all[0];
      }
    }
  }

  template <class Observer>
  __device__ __forceinline__ static void RunTile(const Addresses& operands,
                                                 const GroupedFilter<Config>& filter,
                                                 long long image, unsigned tile, int channel,
                                                 Observer&& observer) {
    const int pixels = Depth::Size() * Height::Size() * Width::Size();
    const int output_pixels = Depth::Outputs() * Height::Outputs() * Width::Outputs();
    const int first_column = tile % TilesAcross() * kColumns;
    const int first_row = tile / TilesAcross() % TilesDown() * kRows;
    const int slice = tile / (TilesAcross() * TilesDown());
    const auto* x =
        operands.Get<Input>(Config::Epilogue::output() == Role::kY ? Role::kX : Role::kY) +
        image * pixels * Config::kChannels +
        channel / Config::kGroupFilters * Config::kGroupChannels * (kChannelsLast ? 1 : pixels);
    typename Loop::Sums sums = {};
#pragma unroll 1
    for (int tap = 0; tap < Depth::kTaps; ++tap) {
      const int phase = slice % Depth::kStride;
      const int depth = Depth::Origin(slice - phase) + Depth::InputOf(phase, tap);
      const bool is_padding = !Depth::Holds(depth);
      if (Depth::InputOf(phase, tap) < 0 || (is_padding && Config::kPadValue == 0)) continue;
      const Loader loader(x + depth * (Height::Size() * Width::Size() * Loader::kPixelStride),
                          is_padding ? Height::Size() : Height::Origin(first_row),
                          Width::Origin(first_column));
      Loop::Run(loader, filter, Depth::kTaps == 1 ? 0 : tap * Height::kTaps * Width::kTaps, sums);
    }

    const long long corner =
        Anchor(image * output_pixels * kFilters + channel * (kChannelsLast ? 1 : output_pixels) +
               ((slice * Height::Outputs() + first_row) * Width::Outputs() + first_column) *
                   kOutputPixelStride);
    const auto for_each_output = [&](const auto& body) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
          if ((Height::Outputs() % kRows == 0 || first_row + row < Height::Outputs()) &&
              (Width::Outputs() % kColumns == 0 || first_column + column < Width::Outputs())) {
            body(row * kColumns + column,
                 corner + (row * Width::Outputs() + column) * kOutputPixelStride, channel);
          }
        }
      }
    };
    Finish<kRows * kColumns, kVector>(
        typename Config::Epilogue(), operands, for_each_output,
        [&](int vector, int i) { return sums[vector / kColumns][vector % kColumns][i]; }, observer);
  }
};

template <class Config>
struct Transposed : Config {
  using Depth = TransposedAxis<typename Config::Depth>;
  using Height = TransposedAxis<typename Config::Height>;
  using Width = TransposedAxis<typename Config::Width>;
};

/// Backward data, for a depthwise layer with a stride.
template <class Config>
using GroupedTransposed = Grouped<Transposed<Config>>;

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_GROUPED_CUH_
