#include <algorithm>
#include <limits>

#include "device/status.h"
#include "device/utility_kernels.h"
#include "problem/bits.h"
#include "support/ceil_div.h"

namespace tvm_cudnn {
namespace {

constexpr int kThreads = 256;
constexpr int kPacketsPerThread = 4;
// Rows have no alignment, so a packet is gathered by element. A longer one would spread each load
// of a warp over more cache lines.
constexpr int kLength = 4;
constexpr int kPassElements = kThreads * kLength;
constexpr int kBlockElements = kPassElements * kPacketsPerThread;

template <typename Index>
struct Shape {
  Index from_columns;
  Index from_elements;
  Index to_columns;
  Index to_elements;
  // How far a thread moves through the target from one of its packets to the next.
  Index pass_rows;
  Index pass_columns;
};

template <typename Bits, typename Index>
__device__ __forceinline__ Packet<Bits, kLength> Gather(const Shape<Index>& shape,
                                                        const Bits* __restrict__ source, Index row,
                                                        Index column) {
  Packet<Bits, kLength> packet;
  Index start = row * shape.from_columns;
#pragma unroll
  for (Bits& item : packet.items) {
    const bool inside = column < shape.from_columns && start < shape.from_elements;
    item = inside ? source[start + column] : Bits{0};
    if (++column == shape.to_columns) {
      column = 0;
      start += shape.from_columns;
    }
  }
  return packet;
}

template <typename Bits, typename Index>
__global__ void __launch_bounds__(kThreads)
    Resize(Shape<Index> shape, const Bits* __restrict__ source, Bits* __restrict__ target) {
  const Index first = Index{blockIdx.x} * kBlockElements + threadIdx.x * kLength;
  Index row = first / shape.to_columns;
  Index column = first - row * shape.to_columns;
  // All loads come before any store, so that they are in flight together.
  Packet<Bits, kLength> packets[kPacketsPerThread];
#pragma unroll
  for (auto& packet : packets) {
    packet = Gather(shape, source, row, column);
    row += shape.pass_rows;
    column += shape.pass_columns;
    if (column >= shape.to_columns) {
      column -= shape.to_columns;
      ++row;
    }
  }
#pragma unroll
  for (int pass = 0; pass < kPacketsPerThread; ++pass) {
    const Index at = first + pass * kPassElements;
    if (at + kLength <= shape.to_elements) {
      *reinterpret_cast<Packet<Bits, kLength>*>(target + at) = packets[pass];
    } else {
#pragma unroll
      for (int i = 0; i < kLength; ++i) {
        if (at + i < shape.to_elements) target[at + i] = packets[pass].items[i];
      }
    }
  }
}

template <typename Index>
void Launch(const Resizing& resizing, const void* source, void* target, cudaStream_t stream) {
  const Extent& from = resizing.from;
  const Extent& to = resizing.to;
  const auto index = [](int64_t value) { return static_cast<Index>(value); };
  const Shape<Index> shape{index(from.columns),
                           index(from.elements()),
                           index(to.columns),
                           index(to.elements()),
                           index(kPassElements / to.columns),
                           index(kPassElements % to.columns)};
  const auto blocks = static_cast<unsigned>(CeilDiv(to.elements(), kBlockElements));
  WithBits(resizing.dtype, [&](auto zero) {
    using Bits = decltype(zero);
    Resize<<<blocks, kThreads, 0, stream>>>(shape, static_cast<const Bits*>(source),
                                            static_cast<Bits*>(target));
  });
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

}  // namespace

void LaunchResize(const Resizing& resizing, const void* source, void* target, cudaStream_t stream) {
  const auto& [dtype, from, to] = resizing;
  // The last block's threads compute positions up to a block past the target's end.
  const int64_t rows = std::max(from.rows, to.rows + kBlockElements / to.columns + 2);
  if (rows <= std::numeric_limits<int32_t>::max() / std::max(from.columns, to.columns)) {
    Launch<uint32_t>(resizing, source, target, stream);
  } else {
    Launch<uint64_t>(resizing, source, target, stream);
  }
}

}  // namespace tvm_cudnn
