#ifndef TVM_CUDNN_KERNELS_FAMILIES_TILED_VIEW_H_
#define TVM_CUDNN_KERNELS_FAMILIES_TILED_VIEW_H_

#include <array>

#include "kernels/families/family.h"

namespace tvm_cudnn {

/// A problem as the matrix products of the `tiled` family, whatever their tile. The names are those
/// of common/tiling.cuh.
struct TiledView {
  struct Walk {
    /// How many of the positions that are `step` apart lie under `count` neighbouring places.
    int64_t Span(int64_t count) const {
      return ((count - 1) * stride + (taps - 1) * dilation) / step + 1;
    }

    int64_t inputs, outputs, places, taps, stride, dilation;
    int64_t phases;  // That have tiles of their own.
    int64_t step;    // Between the inputs that are read.
  };

  /// The places of a tile, and the patch of the input under them.
  struct Tile {
    int64_t band_columns, bands_across;
    int64_t patch_rows, patch_columns;
    int64_t count;                      // In one slice.
    int64_t pitch, phase_slots, slots;  // Of the patch, in one plane.
    int64_t box_columns;                // Zero unless TMA loads it.
  };

  /// Nothing if the problem, which has rank 3, is not of the family's class.
  static std::optional<TiledView> Of(const Problem& problem, Extents extents);

  /// The arrangement of this many bands that costs least, in products and in loads.
  Tile TileOf(int64_t bands, bool tma) const;

  /// The planes in a stage, which are even and no more than `most`, unless taps are folded.
  int64_t ChunkPlanes(int64_t most) const;

  Constants ConstantsWith(const Tile& tile) const;

  Problem problem;  // A pointwise one has its pixels in one row.
  Extents extents;
  std::array<Walk, 3> walks{};
  int64_t sets = 1;
  int64_t set_outputs = 0;
  int64_t columns = 0;        // Of a set's product.
  int64_t planes = 0;         // That its terms fill. Even.
  int64_t sample_pixels = 0;  // If the samples share that row, and a prologue tells them apart.
  bool folded = false;
  bool paired = false;              // Whether the loader reads two pixels of a channel at once.
  bool lead = false;                // Whether a patch then starts one pixel early.
  bool whole_slots = false;         // Whether the input's slots lie whole in memory.
  bool whole_filter_slots = false;  // Whether the filter's slots lie whole in memory.
  bool turned = false;
  Constants constants;
};

/// A length at which eight threads that write to `count` such runs side by side reach all the
/// banks.
int64_t Skewed(int64_t slots, int64_t count);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_FAMILIES_TILED_VIEW_H_
