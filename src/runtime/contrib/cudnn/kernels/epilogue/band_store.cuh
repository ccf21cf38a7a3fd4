#ifndef TVM_CUDNN_KERNELS_EPILOGUE_BAND_STORE_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_BAND_STORE_CUH_

#include "kernels/epilogue/fixed.cuh"

namespace tvm_cudnn::kernel {

/// Finishes a warp's 16 rows of each of its bands. A lane's sums are of neighbouring channels, so
/// a channels-first output is turned in shared memory first, eight channels at a time.
template <class Tiling>
class BandStore : Tiling {
 public:
  using typename Tiling::Tile;
  using Sum = typename Tiling::Input::Sum;

  static constexpr int kPitch = Tiling::kBands * 16 + 4;  // A warp's writes fall in 32 banks.
  static constexpr int kWarpBytes = Tiling::kTurnedVector > 0 ? 8 * kPitch * sizeof(Sum) : 0;

  __device__ BandStore(const Addresses& operands, const Tile& tile, int first_band)
      : operands_(operands),
        tile_(tile),
        top_(tile.row + Tiling::BandRow(first_band) + Warp() * 2 * kOctetRows),
        left_(tile.column + Tiling::BandColumn(first_band) + Warp() * 2 * kOctetColumns) {}

  __device__ void Prefetch() const {
    if constexpr (kChannelsLast) {
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        ForEachInBand(band, [&](int, SliceOffset at, int) { Epilogue::Prefetch(operands_, at); });
      }
    }
  }

  /// `turn` is kWarpBytes of shared memory.
  template <class Loop>
  __device__ void Run(Loop& loop, Sum* turn) const {
    if constexpr (Tiling::kTurnedVector > 0) {
#pragma unroll
      for (int first = 0; first < kTileFilters; first += 8) Turn(loop, first, turn);
    } else {
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        Finish<2 * kRowVectors, kVector>(
            Epilogue(), operands_, [&](const auto& body) { ForEachInBand(band, body); },
            [&](int vector, int i) {
              return loop.Sum(band, vector / kRowVectors, vector % kRowVectors * kVector + i);
            });
      }
    }
  }

  /// Reads back what the warp has stored. The lanes lie in kMomentRows rows, and each has four
  /// columns, so no value passes between them.
  template <class Running>
  __device__ void AddTo(Running& moments) const {
    constexpr int kRows = Tiling::kMomentRows;
    using Output = decltype(Epilogue::output_type());
    const unsigned lane = threadIdx.x % 32;
    __syncwarp();
    if (MomentColumn() >= kTileFilters) return;
    constexpr int kLoads = 16 / kRows;
#pragma unroll(kBands* kLoads <= 16 ? kBands : 1)
    for (int band = 0; band < kBands; ++band) {
      Pack<Output, 4> values[kLoads];
      const auto for_each = [&](const auto& body) {
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
          Visit(i, band, i * kRows / 8, i * kRows % 8 + lane / (32 / kRows), MomentColumn(), body);
        }
      };
      for_each([&](int i, SliceOffset at, int) {
        values[i].Load(operands_.template Get<Output>(Epilogue::output()) +
                       OffsetIn(operands_, Epilogue::output(), at));
      });
      for_each([&](int i, SliceOffset, int) { moments.Add(values[i]); });
    }
  }

  /// Leaves them in the workspace, as this lane's part of those of the `walker`th block.
  template <class Running>
  __device__ void Leave(const Running& moments, int walker) const {
    constexpr int kRows = Tiling::kMomentRows;
    const typename Tiling::Column column(tile_, MomentColumn());
    if (MomentColumn() >= kTileFilters || !column.exists) return;
    const int phase =
        ((walker * Slices::kPhases + tile_.slice_phase) * Rows::kPhases + tile_.row_phase) *
            Columns::kPhases +
        column.phase;
    const int part = phase * (Tiling::kWarpgroups * 4 * kRows) + threadIdx.x / (32 / kRows);
    auto* const parts = static_cast<decltype(moments[0])*>(operands_.workspace) +
                        (tile_.image * Tiling::kParts + part) * kOutputChannels +
                        tile_.set * Tiling::kSetOutputs + column.output;
#pragma unroll
    for (int i = 0; i < 4; ++i) parts[i] = moments[i];
  }

 private:
  using Tiling::kBands, Tiling::kChannelsLast, Tiling::kOctetColumns, Tiling::kOctetRows,
      Tiling::kOutputChannels, Tiling::kShuffleColumns, Tiling::kShuffleRows, Tiling::kTileFilters,
      Tiling::kVector;
  using typename Tiling::Columns, typename Tiling::Rows, typename Tiling::Slices;

  static constexpr int kShuffled = Tiling::kShuffleSlices * kShuffleRows * kShuffleColumns;
  static constexpr int kRowVectors = kTileFilters / 4 / kVector;

  struct Epilogue : Tiling::Epilogue {
    __device__ static constexpr bool one_channel() { return !kChannelsLast; }
  };

  __device__ static int MomentColumn() { return threadIdx.x % (32 / Tiling::kMomentRows) * 4; }
  __device__ static int Warp() { return threadIdx.x / 32 % 4; }

  /// Calls `body(vector, offset, channel)` if there is an output at this lane of a band's upper or
  /// lower eight places, in the column at `offset`.
  template <typename Body>
  __device__ void Visit(int vector, int band, int half, int lane, int offset,
                        const Body& body) const {
    const typename Tiling::Column column(tile_, offset);
    const int slice = Slices::Output(tile_.slice, tile_.slice_phase);
    const int row = Rows::Output(top_ + Tiling::BandRow(band) + half * kOctetRows, tile_.row_phase);
    const int across = Columns::Output(
        left_ + Tiling::BandColumn(band) + half * kOctetColumns + lane, column.phase);
    const int channel = tile_.set * Tiling::kSetOutputs + column.output;
    const int pixels = Slices::Outputs() * Rows::Outputs() * Columns::Outputs();
    const int pixel = (slice * Rows::Outputs() + row) * Columns::Outputs() + across;
    if (column.exists && (Slices::kPhases == 1 || Slices::HoldsOutput(slice)) &&
        (Rows::Outputs() % (Tiling::kTileRows * Rows::kPhases) == 0 || Rows::HoldsOutput(row)) &&
        (Columns::Outputs() == Tiling::TilesAcross() * Tiling::kTileColumns * Columns::kPhases ||
         Columns::HoldsOutput(across))) {
      if constexpr (kShuffled > 1) {
        constexpr int kStored = kOutputChannels / kShuffled;
        unsigned phase = channel;
        const int own = Digit(phase, kStored);
        const int right = across * kShuffleColumns + Digit(phase, kShuffleColumns);
        const int down = row * kShuffleRows + Digit(phase, kShuffleRows);
        const int place =
            ((slice * Tiling::kShuffleSlices + phase) * (Rows::Outputs() * kShuffleRows) + down) *
                (Columns::Outputs() * kShuffleColumns) +
            right;
        return body(vector,
                    SliceOffset{tile_.image * (pixels * kOutputChannels) + (place * kStored + own),
                                static_cast<unsigned>(tile_.image) * (pixels * kShuffled) + place},
                    channel);
      }
      body(vector,
           SliceOffset{
               tile_.image * (pixels * kOutputChannels) +
                   (kChannelsLast ? pixel * kOutputChannels + channel : channel * pixels + pixel),
               kChannelsLast ? static_cast<unsigned>(tile_.image) * pixels + pixel : 0},
           channel);
    }
  }

  template <typename Body>
  __device__ void ForEachInBand(int band, const Body& body) const {
    constexpr int kRun = kVector < 2 ? 2 : kVector;
#pragma unroll
    for (int vector = 0; vector < 2 * kRowVectors; ++vector) {
      const int i = vector % kRowVectors * kVector;
      Visit(vector, band, vector / kRowVectors, threadIdx.x % 32 / 4,
            i / kRun * 4 * kRun + threadIdx.x % 4 * kRun + i % kRun, body);
    }
  }

  // In `turn`, a channel's octets of places lie so that neighbours in the output stay neighbours.
  template <class Loop>
  __device__ void Turn(Loop& loop, int first, Sum* turn) const {
    constexpr int kLength = Tiling::kTurnedVector;
    constexpr int kVectors = kBands * 4 / kLength;
    constexpr int kAbreast = kBands < Tiling::kBandsAcross ? kBands : Tiling::kBandsAcross;
    const unsigned lane = threadIdx.x % 32;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kBands * 4; ++i) {
      const int band = i / 4, half = i / 2 % 2;
      turn[(lane % 4 * 2 + i % 2) * kPitch +
           ((band / kAbreast * 2 + half) * kAbreast + band % kAbreast) * 8 + lane / 4] =
          loop.Sum(band, half, first / 4 + i % 2);
    }
    __syncwarp();
    const auto column = [&](int vector) { return (vector * 32 + lane) * kLength / (kBands * 16); };
    const auto place = [&](int vector) { return (vector * 32 + lane) * kLength % (kBands * 16); };
    struct alignas(kLength < 4 ? 4 * kLength : 16) Values {
      Sum items[kLength];
    } values[kVectors];
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      values[i] = *reinterpret_cast<const Values*>(turn + column(i) * kPitch + place(i));
    }
    const auto for_each = [&](const auto& body) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        const unsigned octet = place(i) / 8;
        Visit(i, octet / (2 * kAbreast) * kAbreast + octet % kAbreast, octet / kAbreast % 2,
              place(i) % 8, first + column(i), body);
      }
    };
    Finish<kVectors, kLength>(Epilogue(), operands_, for_each,
                              [&](int vector, int i) { return values[vector].items[i]; });
  }

  const Addresses& operands_;
  const Tile& tile_;
  int top_, left_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_BAND_STORE_CUH_
