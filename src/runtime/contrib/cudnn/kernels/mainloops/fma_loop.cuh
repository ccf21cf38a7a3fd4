#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_FMA_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_FMA_LOOP_CUH_

namespace tvm_cudnn::kernel {

/// A thread's sums of kRows x kColumns outputs for kVector channels.
template <class Config>
struct FmaLoop : Config {
  using Config::kColumns, Config::kGroupChannels, Config::kInputRows, Config::kRows,
      Config::kUnrolled, Config::kVector;
  using typename Config::Height, typename Config::Width;
  using Sums = float[kRows][kColumns][kVector];

  /// Adds what one row of x gives to one row of the tile.
  template <class Row, class Filter>
  __device__ static void AddRow(const Row& inputs, const Filter& filter, int first_tap,
                                float (&sums)[kColumns][kVector]) {
#pragma unroll
    for (int tap = 0; tap < Width::kTaps; ++tap) {
#pragma unroll
      for (int member = 0; member < kGroupChannels; ++member) {
        float weights[kVector];
        filter.Get(first_tap + tap, member, weights);
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
          if (Width::InputOf(column, tap) < 0) continue;
          const auto& input = inputs[Width::InputOf(column, tap) / Config::kColumnStep];
#pragma unroll
          for (int i = 0; i < kVector; ++i) {
            sums[column][i] +=
                input[i / Config::kGroupFilters * kGroupChannels + member] * weights[i];
          }
        }
      }
    }
  }

  /// Adds one plane of x. Each of its rows is loaded once, for all the rows of the tile.
  template <class Loader, class Filter>
  __device__ static void Run(const Loader& loader, const Filter& filter, int first_tap,
                             Sums& sums) {
#pragma unroll(kUnrolled ? kInputRows : 1)
    for (int i = 0; i < kInputRows; ++i) {
      if (!kUnrolled && Config::kPadValue == 0 && !loader.Holds(i)) continue;
      typename Loader::Row inputs;
      loader.Load(i, inputs);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const int tap = Height::TapBetween(row, i * Config::kRowStep);
        if (tap >= 0) AddRow(inputs, filter, first_tap + tap * Width::kTaps, sums[row]);
      }
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_MAINLOOPS_FMA_LOOP_CUH_
