#include <algorithm>
#include <limits>
#include <type_traits>

#include "device/status.h"
#include "device/transpose.h"
#include "problem/bits.h"

namespace tvm_cudnn {
namespace {

constexpr int kThreads = 256;
constexpr int kTileBits = 12;  // Sizes of tiles are powers of two, and are given as exponents.
constexpr int kNarrowestBits = 2;
constexpr int kTileElements = 1 << kTileBits;
constexpr int kFewestElements = kTileElements / 16;  // Of a matrix that is worth a block.

// One side of the copy: a tile's place in a row-major matrix, and its steps in shared memory.
struct Window {
  int64_t pitch;
  int rows;  // Those inside the matrix.
  int columns;
  int column_bits;
  int row_step;
  int column_step;
};

// Calls `body(pass, offset in the matrix, offset in the tile)` for each packet of this thread.
template <int kLength, typename Body>
__device__ __forceinline__ void ForEachPacket(const Window& window, const Body& body) {
#pragma unroll
  for (int pass = 0; pass < kTileElements / kThreads / kLength; ++pass) {
    const int at = (pass * kThreads + static_cast<int>(threadIdx.x)) * kLength;
    const int row = at >> window.column_bits;
    const int column = at - (row << window.column_bits);
    if (row < window.rows && column < window.columns) {
      body(pass, row * window.pitch + column, row * window.row_step + column * window.column_step);
    }
  }
}

template <int kLength, typename Bits>
__device__ __forceinline__ void Read(const Window& window, const Bits* source, Bits* tile) {
  Packet<Bits, kLength> packets[kTileElements / kThreads / kLength] = {};
  ForEachPacket<kLength>(window, [&](int pass, int64_t offset, int /*slot*/) {
    packets[pass] = *reinterpret_cast<const Packet<Bits, kLength>*>(source + offset);
  });
  ForEachPacket<kLength>(window, [&](int pass, int64_t /*offset*/, int slot) {
#pragma unroll
    for (int i = 0; i < kLength; ++i) tile[slot + i * window.column_step] = packets[pass].items[i];
  });
}

template <int kLength, typename Bits>
__device__ __forceinline__ void Write(const Window& window, const Bits* tile, Bits* target) {
  ForEachPacket<kLength>(window, [&](int /*pass*/, int64_t offset, int slot) {
    Packet<Bits, kLength> packet;
#pragma unroll
    for (int i = 0; i < kLength; ++i) packet.items[i] = tile[slot + i * window.column_step];
    *reinterpret_cast<Packet<Bits, kLength>*>(target + offset) = packet;
  });
}

// Calls `body` with the longest packet that divides `multiple`.
template <typename Bits, typename Body>
__device__ __forceinline__ void WithLength(int64_t multiple, const Body& body) {
  constexpr int kFull = kFullAlignment / sizeof(Bits);
  if (multiple % kFull == 0) {
    body(std::integral_constant<int, kFull>());
  } else if (multiple % (kFull / 2) == 0) {
    body(std::integral_constant<int, kFull / 2>());
  } else {
    body(std::integral_constant<int, 1>());
  }
}

// A row is contiguous in the source, and a column in the target.
struct Tiling {
  CopyAxis<int64_t> rows, columns;
  CopyAxis<int64_t> inner, outer;  // They count the matrices.
  int64_t source_multiple, target_multiple;
  int column_bits;
  unsigned down;
  unsigned across;
};

template <typename Bits>
__global__ void __launch_bounds__(kThreads)
    Transpose(Tiling tiling, const Bits* __restrict__ source, Bits* __restrict__ target) {
  // Each row has a spare element, which spreads a column over the banks.
  __shared__ Bits tile[kTileElements + (kTileElements >> kNarrowestBits)];
  const int row_bits = kTileBits - tiling.column_bits;
  const unsigned band = blockIdx.x / tiling.across;
  const unsigned matrix = band / tiling.down;
  const unsigned outer = matrix / static_cast<unsigned>(tiling.inner.extent);
  const unsigned inner = matrix % static_cast<unsigned>(tiling.inner.extent);
  const int64_t top = int64_t{band % tiling.down} << row_bits;
  const int64_t left = int64_t{blockIdx.x % tiling.across} << tiling.column_bits;
  const auto rows = static_cast<int>(std::min(tiling.rows.extent - top, int64_t{1} << row_bits));
  const auto columns =
      static_cast<int>(std::min(tiling.columns.extent - left, int64_t{1} << tiling.column_bits));
  const int step = (1 << tiling.column_bits) + 1;
  source += outer * tiling.outer.from + inner * tiling.inner.from + top * tiling.rows.from + left;
  target += outer * tiling.outer.to + inner * tiling.inner.to + left * tiling.columns.to + top;

  WithLength<Bits>(tiling.source_multiple, [&](auto length) {
    Read<decltype(length)::value>({tiling.rows.from, rows, columns, tiling.column_bits, step, 1},
                                  source, tile);
  });
  __syncthreads();
  WithLength<Bits>(tiling.target_multiple, [&](auto length) {
    Write<decltype(length)::value>({tiling.columns.to, columns, rows, row_bits, 1, step}, tile,
                                   target);
  });
}

// The side of a square tile, or the least that covers a shorter extent.
int SideBits(int64_t extent) {
  int bits = kNarrowestBits;
  while (bits < kTileBits / 2 && int64_t{1} << bits < extent) ++bits;
  return bits;
}

int64_t TilesOver(int64_t extent, int bits) { return ((extent - 1) >> bits) + 1; }

}  // namespace

bool LaunchTranspose(DType dtype, std::vector<CopyAxis<int64_t>> axes, const void* source,
                     void* target, cudaStream_t stream) {
  const auto run =
      std::find_if(axes.begin(), axes.end(), [](const auto& axis) { return axis.from == 1; });
  if (run == axes.end() || run == axes.begin() || axes[0].to != 1 || axes.size() > 4) return false;
  std::rotate(axes.begin() + 1, run, run + 1);
  axes.resize(4, {1, 0, 0});
  Tiling tiling{axes[0], axes[1], axes[2], axes[3]};
  const int64_t rows = tiling.rows.extent;
  const int64_t columns = tiling.columns.extent;
  // A narrow matrix, such as an RGB image or a filter, gets a long tile to keep the threads busy.
  tiling.column_bits = columns <= rows ? SideBits(columns) : kTileBits - SideBits(rows);
  const int64_t down = TilesOver(rows, kTileBits - tiling.column_bits);
  const int64_t across = TilesOver(columns, tiling.column_bits);
  const int64_t blocks = tiling.outer.extent * tiling.inner.extent * down * across;
  if (rows * columns < kFewestElements || blocks > std::numeric_limits<int32_t>::max()) {
    return false;
  }
  tiling.down = static_cast<unsigned>(down);
  tiling.across = static_cast<unsigned>(across);
  const auto start = [&](const void* data) {
    return reinterpret_cast<intptr_t>(data) / SizeOf(dtype);
  };
  tiling.source_multiple =
      start(source) | columns | tiling.rows.from | tiling.inner.from | tiling.outer.from;
  tiling.target_multiple =
      start(target) | rows | tiling.columns.to | tiling.inner.to | tiling.outer.to;
  WithBits(dtype, [&](auto zero) {
    using Bits = decltype(zero);
    Transpose<<<static_cast<unsigned>(blocks), kThreads, 0, stream>>>(
        tiling, static_cast<const Bits*>(source), static_cast<Bits*>(target));
  });
  CheckStatus(cudaGetLastError(), "launching a kernel");
  return true;
}

}  // namespace tvm_cudnn
