// TMA pads with zeros. Where x's padding holds another integer, an output's sum starts from what
// that adds, which a table has for each place in the border and each filter.
//
//     outputs along an axis   0  1  2  3  4  5  6  7
//     their places            0  1  2  2  2  2  3  4     kBefore = 2, kSkipped = 3
#ifndef TVM_CUDNN_KERNELS_EPILOGUE_PADDING_SUMS_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_PADDING_SUMS_CUH_

#include "kernels/common/addresses.cuh"
#include "kernels/common/axis.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

/// The output after the first kBefore shares its place with kSkipped more, which read no padding.
template <class Axis, int kBefore, int kSkipped>
struct Border {
  static constexpr int kPlaces = Axis::kOutputs - kSkipped;

  __device__ static int PlaceOf(int output) {
    if (output >= Axis::kOutputs) return 0;
    return output < kBefore ? output : output < kBefore + kSkipped ? kBefore : output - kSkipped;
  }

  __device__ static bool IsPadding(int place, int tap) {
    const int output = place > kBefore ? place + kSkipped : place;
    return !Axis::Holds(Axis::Origin(output) + tap * Axis::kDilation);
  }
};

template <class Config>
struct PaddingSums : Config {
  using Config::kFilters, Config::kGroupChannels, Config::kTaps, Config::kThreads;
  using typename Config::Width;
  using Rows = Border<typename Config::Height, Config::kRowsBefore, Config::kSkippedRows>;
  using Columns = Border<Width, Config::kColumnsBefore, Config::kSkippedColumns>;

  /// Those of an output, for each filter. One past the edge gets any.
  __device__ static const int* At(const Addresses& operands, int row, int column) {
    return static_cast<const int*>(operands.packed) +
           (Rows::PlaceOf(row) * Columns::kPlaces + Columns::PlaceOf(column)) * kFilters;
  }

  /// Fills the table, with a block for each filter.
  __device__ static void Run(const Addresses& operands) {
    int* const tap_sums = SharedMemory<int>();
    const auto* w = operands.Get<Int8>(Role::kW) + blockIdx.x * (kTaps * kGroupChannels);
    SyncGridDependency();
    for (int tap = threadIdx.x / 32; tap < kTaps; tap += kThreads / 32) {
      int sum = 0;
      for (int channel = threadIdx.x % 32 * 4; channel < kGroupChannels; channel += 128) {
        Pack<Int8, 4> four;
        four.Load(w + tap * kGroupChannels + channel);
        Dp4a(Int8(), sum, 0x01010101, four.words[0]);
      }
      for (int gap = 1; gap < 32; gap *= 2) sum += __shfl_xor_sync(~0U, sum, gap);
      if (threadIdx.x % 32 == 0) tap_sums[Config::kFlip ? kTaps - 1 - tap : tap] = sum;
    }
    __syncthreads();
    for (int place = threadIdx.x; place < Rows::kPlaces * Columns::kPlaces; place += kThreads) {
      int sum = 0;
      for (int tap = 0; tap < kTaps; ++tap) {
        if (Rows::IsPadding(place / Columns::kPlaces, tap / Width::kTaps) ||
            Columns::IsPadding(place % Columns::kPlaces, tap % Width::kTaps)) {
          sum += tap_sums[tap];
        }
      }
      static_cast<int*>(operands.packed)[place * kFilters + blockIdx.x] = sum * Config::kPadValue;
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_PADDING_SUMS_CUH_
