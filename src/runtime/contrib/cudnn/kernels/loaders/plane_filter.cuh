#ifndef TVM_CUDNN_KERNELS_LOADERS_PLANE_FILTER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_PLANE_FILTER_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/loaders/slot.cuh"

namespace tvm_cudnn::kernel {

/// Puts the filter in the order of its use. A tile's slots are
/// `[tap in depth][chunk][tap in the patch][plane][column]`.
template <class Tiling>
class PlaneFilter : Tiling {
 public:
  using typename Tiling::Tile;
  using Pieces = SlotPieces<typename Tiling::Input, Tiling::kFilterPieceTerms>;

  static constexpr int kTapSlots = Tiling::kChunkPlanes * Tiling::kTileFilters;
  static constexpr int kChunkSlots = Tiling::kPatchTaps * kTapSlots;
  static constexpr int kTileSlots = Tiling::Slices::kTaps * Tiling::kChunks * kChunkSlots;

  /// Loads one of a tile's slots, and says which. Near indices read near addresses.
  __device__ static int Fetch(const void* filter, const Tile& tile, unsigned index, Pieces& slot) {
    constexpr int kNearTaps = kChannelsLast ? 1 : kPatchTaps;
    int tap = Digit(index, kNearTaps);
    int plane = Digit(index, 2);
    const int offset = Digit(index, Tiling::kTileFilters);
    plane += 2 * Digit(index, kChunkPlanes / 2);
    tap += Digit(index, kPatchTaps / kNearTaps);
    const int place = index * kChunkSlots + tap * kTapSlots + plane * Tiling::kTileFilters + offset;
    const int chunk = Digit(index, Tiling::kChunks);

    const typename Tiling::Column column(tile, Shuffled(offset));
    const unsigned slice = Slices::FilterTap(index, tile.slice_phase);
    const unsigned row = Rows::FilterTap(tap / Tiling::kRowTaps, tile.row_phase);
    const bool exists = column.exists && slice < Slices::kFilterTaps && row < Rows::kFilterTaps;
#pragma unroll
    for (int i = 0; i < Pieces::kCount; ++i) {
      const unsigned term =
          (chunk * kChunkPlanes + plane) * Tiling::kSlotTerms + i * Tiling::kFilterPieceTerms;
      const bool folded = Tiling::kFoldedTaps > 1;
      const unsigned input = folded ? term % kSetInputs : term;
      const unsigned across =
          Columns::FilterTap(folded ? term / kSetInputs : tap % Tiling::kRowTaps, column.phase);
      const unsigned k = kBackward ? input : column.output;
      const unsigned c = kBackward ? column.output : input;
      if (exists && term < Tiling::kTerms && across < Columns::kFilterTaps &&
          (Tiling::kMergedGroups == 1 || k / kGroupFilters == c / kGroupChannels)) {
        slot.pieces[i].Load(static_cast<const typename Tiling::Bits*>(filter) +
                            Tiling::FilterOffset(
                                tile.set * Tiling::kMergedGroups * kGroupFilters + k,
                                Tiling::kMergedGroups == 1 ? c : c % kGroupChannels,
                                (slice * Rows::kFilterTaps + row) * Columns::kFilterTaps + across));
      }
    }
    return place;
  }

 private:
  using Tiling::kBackward, Tiling::kChannelsLast, Tiling::kChunkPlanes, Tiling::kGroupChannels,
      Tiling::kGroupFilters, Tiling::kPatchTaps, Tiling::kSetInputs;
  using typename Tiling::Columns, typename Tiling::Rows, typename Tiling::Slices;

  /// The column that the tensor cores' `offset`th stands for. A lane has two of their every eight,
  /// which this makes kVector neighbours.
  __device__ static int Shuffled(unsigned offset) {
    constexpr int kRun = Tiling::kVector < 2 ? 2 : Tiling::kVector;
    const unsigned within = offset % (4 * kRun);
    return offset - within + within % 8 / 2 * kRun + within / 8 * 2 + within % 2;
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_PLANE_FILTER_CUH_
