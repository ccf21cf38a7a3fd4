#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_FMA_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_FMA_LOOP_CUH_

#include "kernels/ptx/bytes.cuh"

namespace tvm_cudnn::kernel {

/// A thread's sums of kRows x kColumns outputs for kVector channels. Integers take four taps of a
/// row in each instruction.
template <class Config>
struct FmaLoop : Config {
  using Config::kColumns, Config::kGroupChannels, Config::kInputRows, Config::kRows,
      Config::kUnrolled, Config::kVector;
  using typename Config::Height, typename Config::Input, typename Config::Width;
  using Sums = typename Input::Sum[kRows][kColumns][kVector];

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

  template <class Row, class Filter>
  __device__ static void AddRow(const Row& inputs, const Filter& filter, int first_tap,
                                int (&sums)[kColumns][kVector]) {
#pragma unroll
    for (int tap = 0; tap < Width::kTaps; tap += 4) {
#pragma unroll
      for (int member = 0; member < kGroupChannels; ++member) {
        unsigned weights[kVector];
        filter.GetFour(unsigned(first_tap) / Width::kTaps, tap, member, weights);
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
#pragma unroll
          for (int i = 0; i < kVector; ++i) {
            const int channel = i / Config::kGroupFilters * kGroupChannels + member;
            Dp4a(Input(), sums[column][i], UnderFourTaps(inputs, column, tap, channel), weights[i]);
          }
        }
      }
    }
  }

  /// Interleaves two channels of two pixels first, so that neighbouring outputs and channels have
  /// those steps in common. Past the filter's end any input will do, since its weight is 0.
  template <class Row>
  __device__ static unsigned UnderFourTaps(const Row& inputs, int column, int first, int channel) {
    const auto word = [&](int tap) {
      const int input = Width::InputOf(column, tap), place = input / Config::kColumnStep;
      return input < 0 || place >= Config::kInputColumns ? 0 : inputs[place].words[channel / 4];
    };
    const auto pair = [&](int tap) {
      return __byte_perm(word(tap), word(tap + 1), channel % 4 < 2 ? 0x5140 : 0x7362);
    };
    return __byte_perm(pair(first), pair(first + 2), channel % 2 == 0 ? 0x5410 : 0x7632);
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
