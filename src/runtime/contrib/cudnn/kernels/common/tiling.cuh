#ifndef TVM_CUDNN_KERNELS_COMMON_TILING_CUH_
#define TVM_CUDNN_KERNELS_COMMON_TILING_CUH_

#include "kernels/common/addresses.cuh"
#include "kernels/common/walk.cuh"

namespace tvm_cudnn::kernel {

/// How the `tiled` family cuts a problem into matrix products. docs/kernels.md has the picture.
///
/// A product's rows are places, in bands of 64. Its columns are the output channels of a set of
/// groups, for each merged phase. Its terms are the set's input channels, for each folded tap. In
/// shared memory, a slot holds 16 bytes of terms, and a plane has a slot for each pixel or column.
template <class Config>
struct Tiling : Config {
  using Config::kBackward, Config::kBandColumns, Config::kBands, Config::kBandsAcross,
      Config::kChannelsLast, Config::kFoldedTaps, Config::kMergedPhases, Config::kTileFilters;
  using Bits = typename Config::Input::Bits;
  using Slices = Walk<typename Config::Depth, kBackward>;
  using Rows = Walk<typename Config::Height, kBackward>;
  using Columns = Walk<typename Config::Width, kBackward, kMergedPhases, Config::kShift>;

  static constexpr Role kInput = kBackward ? Role::kY : Role::kX;
  static constexpr int kInputChannels = kBackward ? Config::kFilters : Config::kChannels;
  static constexpr int kOutputChannels = kBackward ? Config::kChannels : Config::kFilters;
  static constexpr int kSets = Config::kGroups / Config::kMergedGroups;
  static constexpr int kSetInputs = kInputChannels / kSets;
  static constexpr int kSetOutputs = kOutputChannels / kSets;
  static constexpr int kTerms = kSetInputs * kFoldedTaps;
  static constexpr int kSetColumns = kSetOutputs * kMergedPhases;
  static constexpr int kSlotTerms = 16 / sizeof(Bits);

  static constexpr int kRowTaps = Columns::kTaps / kFoldedTaps;
  static constexpr int kPatchTaps = Rows::kTaps * kRowTaps;
  static constexpr int kColumnStride = Columns::kStride / Config::kColumnStep;
  static constexpr int kRowSlots = Rows::kStride / Config::kRowStep * Config::kPitch;

  static constexpr int kBandRows = 64 / kBandColumns;
  // A band is eight octets of places, one above the other or in a row. In a row, a warpgroup's
  // bands take turns, so that each warp has one long run.
  static constexpr int kWoven = kBandColumns == 8       ? 1
                                : kBands < kBandsAcross ? kBands
                                                        : kBandsAcross;
  static constexpr int kOctetRows = kBandColumns == 8 ? 1 : 0;
  static constexpr int kOctetColumns = kBandColumns == 8 ? 0 : 8 * kWoven;
  static constexpr int kOctetSlots = kOctetRows * kRowSlots + kOctetColumns;
  static constexpr int kTileColumns = kBandsAcross * kBandColumns;
  static constexpr int kTileRows = Config::kWarpgroups * kBands / kBandsAcross * kBandRows;
  static constexpr int kSetTiles = CeilDiv(kSetColumns, kTileFilters);
  static constexpr int kFilterTiles =
      kSets * Slices::kPhases * Rows::kPhases * Columns::kPhases / kMergedPhases * kSetTiles;

  __device__ static int TilesAcross() { return CeilDiv(Columns::Places(), kTileColumns); }
  __device__ static int TilesDown() { return CeilDiv(Rows::Places(), kTileRows); }
  __device__ static int Tiles() {
    return Config::Batch::Get() * TilesDown() * Slices::Places() * TilesAcross() * kFilterTiles;
  }

  /// Tiles that share inputs have near numbers, so they meet in the L2 cache.
  struct Tile {
    __device__ explicit Tile(unsigned index)
        : filter_tile(index % kFilterTiles),
          first(Digit(index, kSetTiles) * kTileFilters),
          column_phase(Digit(index, Columns::kPhases / kMergedPhases)),
          row_phase(Digit(index, Rows::kPhases)),
          slice_phase(Digit(index, Slices::kPhases)),
          set(Digit(index, kSets)),
          column(Digit(index, TilesAcross()) * kTileColumns),
          slice(Digit(index, Slices::Places())),
          row(Digit(index, TilesDown()) * kTileRows),
          image(index) {}

    __device__ int InputSlice(int tap) const {
      return Slices::Origin(slice, slice_phase) + tap * Slices::kDilation;
    }

    int filter_tile, first, column_phase, row_phase, slice_phase, set, column, slice, row;
    long long image;
  };

  /// A column of a tile's product. Neighbouring ones are neighbours in the output, if any are.
  struct Column {
    __device__ Column(const Tile& tile, int offset) {
      const unsigned index = tile.first + offset;
      exists = kSetColumns % kTileFilters == 0 || index < kSetColumns;
      output = kMergedPhases == 1 ? index
               : kChannelsLast    ? index % kSetOutputs
                                  : index / kMergedPhases;
      phase = kMergedPhases == 1 ? tile.column_phase
              : kChannelsLast    ? index / kSetOutputs
                                 : index % kMergedPhases;
    }

    bool exists;
    int output, phase;
  };

  /// A patch's columns lie sorted by their remainder of the stride, so that under any tap the
  /// slots of neighbouring places are neighbours.
  __device__ static int Slot(int row, unsigned column) {
    return column % kColumnStride * Config::kPhaseSlots + row * Config::kPitch +
           column / kColumnStride;
  }

  __device__ static int TapSlot(unsigned tap) {
    return Slot(tap / kRowTaps * (Rows::kDilation / Config::kRowStep),
                tap % kRowTaps * (Columns::kDilation / Config::kColumnStep) + Config::kLead);
  }

  __device__ static int FilterOffset(int k, int c, int tap) {
    if (Config::kFlip) tap = Config::kTaps - 1 - tap;
    return kChannelsLast ? (k * Config::kTaps + tap) * Config::kGroupChannels + c
                         : (k * Config::kGroupChannels + c) * Config::kTaps + tap;
  }

  // Of a band's first place, within the tile. The counts are powers of two, so these add up.
  __device__ static int BandRow(unsigned band) { return band / kBandsAcross * kBandRows; }
  __device__ static int BandColumn(unsigned band) {
    return (band % kBandsAcross - band % kWoven) * kBandColumns + band % kWoven * 8;
  }
  __device__ static int BandSlot(int band) { return BandRow(band) * kRowSlots + BandColumn(band); }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_TILING_CUH_
