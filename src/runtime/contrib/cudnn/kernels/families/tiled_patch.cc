// The part of TiledView that lays out a tile's patch in shared memory.
#include <algorithm>
#include <numeric>

#include "kernels/families/tiled_view.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostBoxSpan = 256;  // TMA's limits.
constexpr int64_t kMostBoxStep = 8;

void LayOut(const TiledView& view, bool tma, TiledView::Tile& tile) {
  const TiledView::Walk& down = view.walks[1];
  const TiledView::Walk& across = view.walks[2];
  const int64_t phases = across.stride / across.step;
  tile.pitch = CeilDiv(tile.patch_columns, phases);
  if (tma && std::max(across.stride, down.step) <= kMostBoxStep &&
      tile.patch_rows * down.step <= kMostBoxSpan) {
    // A box starts where the swizzle does, each eight pixels, and has whole rows or part of one.
    const int64_t boxes = CeilDiv(tile.pitch, kMostBoxSpan / across.stride / 8 * 8);
    if (boxes == 1) {
      tile.box_columns = tile.pitch;
    } else if (tile.patch_rows == 1) {
      tile.box_columns = CeilDiv(tile.pitch, boxes * 8) * 8;
      tile.pitch = boxes * tile.box_columns;
    }
  }
  tile.phase_slots = tile.patch_rows * tile.pitch;
  if (tile.box_columns > 0) {
    tile.phase_slots = CeilDiv(tile.phase_slots, 8) * 8;
  } else if (phases > 1) {
    tile.phase_slots = Skewed(tile.phase_slots, phases);
  }
  tile.slots = phases * tile.phase_slots;
}

}  // namespace

int64_t Skewed(int64_t slots, int64_t count) {
  const int64_t skew = count == 2 || count == 4 ? 8 / count : 1;
  return (CeilDiv(slots, skew) | 1) * skew;
}

TiledView::Tile TiledView::TileOf(int64_t bands, bool tma) const {
  const Walk& down = walks[1];
  const Walk& across = walks[2];
  // Channels first, the ends of each short line waste part of a sector.
  const int64_t line_cost = problem.layout == Layout::kChannelsFirst ? 16 : 1;
  const auto cost = [&](const Tile& tile) {
    // With no size to go by, that of a large layer.
    const int64_t count = extents == Extents::kFixed ? tile.count
                          : down.places > 1
                              ? 1
                              : CeilDiv(bands * 64, tile.bands_across * tile.band_columns);
    return count * (bands * 128 + tile.slots + tile.patch_rows * line_cost) *
           (tile.box_columns > 0 ? 2 : 3);
  };
  std::vector<Tile> tiles;
  for (const int64_t band_columns : {8, 64}) {
    for (int64_t side_by_side = bands; side_by_side > 0; side_by_side /= 2) {
      const int64_t rows = bands / side_by_side * 64 / band_columns;
      const int64_t columns = side_by_side * band_columns;
      Tile tile{band_columns, side_by_side, down.Span(rows), across.Span(columns) + (lead ? 1 : 0),
                CeilDiv(down.places, rows) * CeilDiv(across.places, columns)};
      if (paired) tile.patch_columns += tile.patch_columns % 2;
      LayOut(*this, tma, tile);
      tiles.push_back(tile);
    }
  }
  return *std::min_element(tiles.begin(), tiles.end(),
                           [&](const Tile& a, const Tile& b) { return cost(a) < cost(b); });
}

// Padding costs products, and each stage and each narrow box of TMA's a little more.
int64_t TiledView::ChunkPlanes(int64_t most) const {
  const auto cost = [&](int64_t chunk) {
    return CeilDiv(planes, chunk) * (2 * chunk + chunk / std::gcd(chunk, 8) + 1);
  };
  int64_t best = 2;
  for (int64_t chunk = 4; chunk <= most; chunk += 2) {
    if (cost(chunk) <= cost(best)) best = chunk;
  }
  return folded ? planes : best;
}

Constants TiledView::ConstantsWith(const Tile& tile) const {
  Constants all = constants;
  all.insert({{"kBandColumns", tile.band_columns},
              {"kBandsAcross", tile.bands_across},
              {"kPatchRows", tile.patch_rows},
              {"kPatchColumns", tile.patch_columns},
              {"kPitch", tile.pitch},
              {"kPhaseSlots", tile.phase_slots},
              {"kBoxColumns", tile.box_columns}});
  return all;
}

}  // namespace tvm_cudnn
