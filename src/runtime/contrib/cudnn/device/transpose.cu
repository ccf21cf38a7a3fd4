#include <algorithm>
#include <limits>
#include <type_traits>

#include "device/status.h"
#include "device/utility_kernels.h"
#include "problem/bits.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn {
namespace {

constexpr int kThreads = 256;
constexpr int kTileBits = 12;  // Sizes of tiles are powers of two, and are given as exponents.
constexpr int kNarrowestBits = 2;
constexpr int kTileElements = 1 << kTileBits;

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

// Calls `body` with the longest packet that every row is aligned to.
template <typename Bits, typename Body>
__device__ __forceinline__ void WithLength(int64_t pitch, const Body& body) {
  constexpr int kFull = kFullAlignment / sizeof(Bits);
  if (pitch % kFull == 0) {
    body(std::integral_constant<int, kFull>());
  } else if (pitch % (kFull / 2) == 0) {
    body(std::integral_constant<int, kFull / 2>());
  } else {
    body(std::integral_constant<int, 1>());
  }
}

struct Tiling {
  Extent from;
  unsigned between;
  int column_bits;
  unsigned down;
  unsigned across;
};

template <typename Bits>
__global__ void __launch_bounds__(kThreads)
    Transpose(Tiling tiling, const Bits* __restrict__ source, Bits* __restrict__ target) {
  // Each row has a spare element, which spreads a column over the banks.
  __shared__ Bits tile[kTileElements + (kTileElements >> kNarrowestBits)];
  const Extent from = tiling.from;
  const int row_bits = kTileBits - tiling.column_bits;
  const unsigned band = blockIdx.x / tiling.across;
  const unsigned matrix = band / tiling.down;
  const int64_t block =
      int64_t{matrix / tiling.between} * tiling.between * from.rows * from.columns;
  const unsigned slot = matrix % tiling.between;
  const int64_t source_pitch = from.columns * tiling.between;
  const int64_t target_pitch = from.rows * tiling.between;
  const int64_t top = int64_t{band % tiling.down} << row_bits;
  const int64_t left = int64_t{blockIdx.x % tiling.across} << tiling.column_bits;
  const auto rows = static_cast<int>(std::min(from.rows - top, int64_t{1} << row_bits));
  const auto columns =
      static_cast<int>(std::min(from.columns - left, int64_t{1} << tiling.column_bits));
  const int step = (1 << tiling.column_bits) + 1;

  WithLength<Bits>(from.columns, [&](auto length) {
    Read<decltype(length)::value>({source_pitch, rows, columns, tiling.column_bits, step, 1},
                                  source + block + top * source_pitch + slot * from.columns + left,
                                  tile);
  });
  __syncthreads();
  WithLength<Bits>(from.rows, [&](auto length) {
    Write<decltype(length)::value>({target_pitch, columns, rows, row_bits, 1, step}, tile,
                                   target + block + left * target_pitch + slot * from.rows + top);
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

void LaunchTranspose(const Transposition& transposition, const void* source, void* target,
                     cudaStream_t stream) {
  const Extent& from = transposition.from;
  // A narrow matrix, such as an RGB image or a filter, gets a long tile to keep the threads busy.
  const int column_bits =
      from.columns <= from.rows ? SideBits(from.columns) : kTileBits - SideBits(from.rows);
  const int64_t down = TilesOver(from.rows, kTileBits - column_bits);
  const int64_t across = TilesOver(from.columns, column_bits);
  const int64_t blocks = transposition.count * transposition.between * down * across;
  if (blocks > std::numeric_limits<int32_t>::max()) {
    throw RuntimeError("the tensor has too many tiles to transpose");
  }
  const Tiling tiling{from, static_cast<unsigned>(transposition.between), column_bits,
                      static_cast<unsigned>(down), static_cast<unsigned>(across)};
  WithBits(transposition.dtype, [&](auto zero) {
    using Bits = decltype(zero);
    Transpose<<<static_cast<unsigned>(blocks), kThreads, 0, stream>>>(
        tiling, static_cast<const Bits*>(source), static_cast<Bits*>(target));
  });
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

}  // namespace tvm_cudnn
