// The filter's gradient for the `grouped` family. A thread has the same tiles as forward, many of
// them, and keeps the sums of kTapRows rows of its filters. A block adds up its threads' sums.
//
//                 <- kThreadsAcross * kVector channels ->
//     tiles 0, kSpanTiles * kParts, ...    [thread] ... [thread]
//     tiles 1, ...                         [thread] ... [thread]  ->  one part, in the workspace
#ifndef TVM_CUDNN_KERNELS_FAMILIES_GROUPED_GRADIENT_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_GROUPED_GRADIENT_CUH_

#include "kernels/epilogue/add_parts.cuh"
#include "kernels/loaders/row_loader.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
class GroupedGradient : Config {
 public:
  __device__ static void Run(const Addresses& operands) {
    unsigned block = blockIdx.x;
    const int first_tap_row = Digit(block, Height::kTaps / kTapRows) * kTapRows;
    const int depth_tap = Digit(block, Depth::kTaps);
    const int span = Digit(block, CeilDiv(kFilters, kSpan)) * kSpan;
    const int channel = span + threadIdx.x % kThreadsAcross * kVector;
    const int tiles = Config::Batch::kValue * Depth::kOutputs * kTilesDown * kTilesAcross;
    SyncGridDependency();
    Sums sums = {};
#pragma unroll 1
    for (int tile = block * kSpanTiles + threadIdx.x / kThreadsAcross;
         tile < tiles && channel < kFilters; tile += Config::kParts * kSpanTiles) {
      AddTile(operands, tile, channel, depth_tap, first_tap_row, sums);
    }
    float* part =
        static_cast<float*>(operands.workspace) + block * (kFilters * kGroupChannels * kTaps);
#pragma unroll
    for (int row = 0; row < kTapRows; ++row) {
      Reduce(sums[row], span, (depth_tap * Height::kTaps + first_tap_row + row) * Width::kTaps,
             part);
    }
  }

 private:
  using Config::kChannelsLast, Config::kColumns, Config::kFilters, Config::kGroupChannels,
      Config::kGroupFilters, Config::kRows, Config::kSpanTiles, Config::kTapRows, Config::kTaps,
      Config::kThreadsAcross, Config::kVector;
  using typename Config::Depth, typename Config::Height, typename Config::Input,
      typename Config::Width;
  using Loader = RowLoader<Config>;

  static constexpr int kSpan = kThreadsAcross * kVector;
  static constexpr int kTilesAcross = CeilDiv(Width::kOutputs, kColumns);
  static constexpr int kTilesDown = CeilDiv(Height::kOutputs, kRows);
  static constexpr int kPixels = Depth::kSize * Height::kSize * Width::kSize;
  static constexpr int kOutputPixels = Depth::kOutputs * Height::kOutputs * Width::kOutputs;
  static constexpr int kRowSums = Width::kTaps * kGroupChannels * kVector;
  using Sums = float[kTapRows][kRowSums];

  __device__ static void AddTile(const Addresses& operands, unsigned tile, int channel,
                                 int depth_tap, int first_tap_row, Sums& sums) {
    const int left = Digit(tile, kTilesAcross) * kColumns;
    const int top = Digit(tile, kTilesDown) * kRows;
    const int slice = Digit(tile, Depth::kOutputs);
    const long long image = tile;
    const int depth = Depth::Origin(slice) + depth_tap * Depth::kDilation;
    if (!Depth::Holds(depth)) return;

    constexpr int kStride = kChannelsLast ? kFilters : 1;
    const auto* corner =
        Anchor(operands.Get<Input>(Role::kY) + image * (kOutputPixels * kFilters) +
               (channel * (kChannelsLast ? 1 : kOutputPixels) +
                ((slice * Height::kOutputs + top) * Width::kOutputs + left) * kStride));
    Pack<Input, kVector> dy[kRows][kColumns];
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int row = i / kColumns, column = i % kColumns;
      if ((Height::kOutputs % kRows == 0 || top + row < Height::kOutputs) &&
          (Width::kOutputs % kColumns == 0 || left + column < Width::kOutputs)) {
        dy[row][column].Load(corner + (row * Width::kOutputs + column) * kStride);
      }
    }
    const Loader loader(
        operands.Get<Input>(Role::kX) + image * (kPixels * Config::kChannels) +
            (channel / kGroupFilters * kGroupChannels * (kChannelsLast ? 1 : kPixels) +
             depth * (Height::kSize * Width::kSize * Loader::kPixelStride)),
        Height::Origin(top) + first_tap_row * Height::kDilation, Width::Origin(left));
#pragma unroll
    for (int i = 0; i < Config::kInputRows; ++i) {
      typename Loader::Row inputs;
      loader.Load(i, inputs);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const int tap = Height::TapBetween(row, i * Config::kRowStep);
        if (tap >= 0 && tap < kTapRows) AddRow(inputs, dy[row], sums[tap]);
      }
    }
  }

  __device__ static void AddRow(const typename Loader::Row& inputs,
                                const Pack<Input, kVector> (&dy)[kColumns],
                                float (&sums)[kRowSums]) {
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
#pragma unroll
      for (int i = 0; i < kRowSums; ++i) {
        const int output = i % kVector, member = i / kVector % kGroupChannels;
        const auto& input =
            inputs[Width::InputOf(column, i / (kVector * kGroupChannels)) / Config::kColumnStep];
        sums[i] += input[output / kGroupFilters * kGroupChannels + member] * dy[column][output];
      }
    }
  }

  // Where a block has one vector of channels, its warps first add up their own lanes.
  __device__ static void Reduce(float (&sums)[kRowSums], int span, int first_tap, float* part) {
    constexpr int kLanes = kThreadsAcross == 1 ? 32 : 1;
    constexpr int kWriters = Config::kThreads / kLanes;
    static_assert(kRowSums * kWriters * sizeof(float) <= Config::kSharedBytes);
    float* shared = SharedMemory<float>();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRowSums; ++i) {
#pragma unroll
      for (int gap = 1; gap < kLanes; gap *= 2) sums[i] += __shfl_xor_sync(~0u, sums[i], gap);
      if (threadIdx.x % kLanes == 0) shared[i * kWriters + threadIdx.x / kLanes] = sums[i];
    }
    __syncthreads();
#pragma unroll 1
    for (unsigned index = threadIdx.x; index < kRowSums * kThreadsAcross;
         index += Config::kThreads) {
      unsigned rest = index;
      const int across = Digit(rest, kThreadsAcross);
      float sum = 0;
      for (int i = across; i < kWriters; i += kThreadsAcross) sum += shared[rest * kWriters + i];
      const int filter = span + across * kVector + Digit(rest, kVector);
      const int member = Digit(rest, kGroupChannels);
      const int tap = Config::kFlip ? kTaps - 1 - first_tap - rest : first_tap + rest;
      if (filter < kFilters) part[(filter * kTaps + tap) * kGroupChannels + member] = sum;
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_GROUPED_GRADIENT_CUH_
