#include <algorithm>
#include <limits>
#include <vector>

#include "device/launch.cuh"
#include "device/transpose.h"
#include "device/utility_kernels.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

constexpr int kMostAxes = 8;
constexpr int kItemsPerThread = 8;

template <typename Index>
struct Axes {
  std::array<CopyAxis<Index>, kMostAxes> items;
  int count;
};

// All loads come before any store, so that they are in flight together.
template <typename Bits, typename Index>
__global__ void __launch_bounds__(kBlockThreads)
    Copy(Index count, const Bits* source, Bits* target, const __grid_constant__ Axes<Index> axes) {
  using Unsigned = std::make_unsigned_t<Index>;
  const Index first =
      static_cast<Index>(blockIdx.x) * (kBlockThreads * kItemsPerThread) + threadIdx.x;
  Bits items[kItemsPerThread];
  Index places[kItemsPerThread];
#pragma unroll
  for (int i = 0; i < kItemsPerThread; ++i) {
    Unsigned rest = std::min<Index>(first + i * kBlockThreads, count - 1);
    Index from = 0;
    places[i] = 0;
    for (int level = 0; level < axes.count; ++level) {
      const CopyAxis<Index>& axis = axes.items[level];
      const Unsigned outer = level + 1 < axes.count ? rest / axis.extent : 0;
      const auto at = static_cast<Index>(rest - outer * axis.extent);
      from += at * axis.from;
      places[i] += at * axis.to;
      rest = outer;
    }
    items[i] = source[from];
  }
#pragma unroll
  for (int i = 0; i < kItemsPerThread; ++i) {
    if (first + i * kBlockThreads < count) target[places[i]] = items[i];
  }
}

// In bytes, the target's innermost first, with neighbours merged. The first is a run of both sides.
std::vector<CopyAxis<int64_t>> MergedAxes(const TensorDesc& from, const TensorDesc& to) {
  const int64_t size = SizeOf(to.dtype);
  std::vector<CopyAxis<int64_t>> axes;
  for (size_t i = 0; i < to.dims.size(); ++i) {
    if (to.dims[i] > 1) axes.push_back({to.dims[i], from.strides[i] * size, to.strides[i] * size});
  }
  std::sort(axes.begin(), axes.end(),
            [](const auto& a, const auto& b) { return std::abs(a.to) < std::abs(b.to); });
  std::vector<CopyAxis<int64_t>> merged = {{size, 1, 1}};
  for (const CopyAxis<int64_t>& axis : axes) {
    CopyAxis<int64_t>& last = merged.back();
    if (axis.from == last.from * last.extent && axis.to == last.to * last.extent) {
      last.extent *= axis.extent;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

std::vector<CopyAxis<int64_t>> InItems(std::vector<CopyAxis<int64_t>> axes, int64_t item_bytes) {
  axes[0].extent /= item_bytes;
  for (size_t i = 1; i < axes.size(); ++i) {
    axes[i].from /= item_bytes;
    axes[i].to /= item_bytes;
  }
  if (axes[0].extent == 1) axes.erase(axes.begin());
  return axes;
}

template <typename Bits, typename Index>
void Launch(const std::vector<CopyAxis<int64_t>>& bytes, const void* source, void* target,
            cudaStream_t stream) {
  Axes<Index> axes{};
  int64_t count = 1;
  for (const auto& [extent, from, to] : InItems(bytes, sizeof(Bits))) {
    axes.items.at(axes.count++) = {static_cast<Index>(extent), static_cast<Index>(from),
                                   static_cast<Index>(to)};
    count *= extent;
  }
  const auto blocks = static_cast<unsigned>((count - 1) / (kBlockThreads * kItemsPerThread) + 1);
  Copy<<<blocks, kBlockThreads, 0, stream>>>(static_cast<Index>(count),
                                             static_cast<const Bits*>(source),
                                             static_cast<Bits*>(target), axes);
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

}  // namespace

void LaunchCopy(const TensorDesc& from, const void* source, const TensorDesc& to, void* target,
                cudaStream_t stream) {
  if (to.elements() == 0) return;
  const std::vector<CopyAxis<int64_t>> axes = MergedAxes(from, to);
  // The widest item divides the run, the addresses and every stride.
  uint64_t bits =
      axes[0].extent | reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(target);
  for (size_t i = 1; i < axes.size(); ++i) bits |= axes[i].from | axes[i].to;
  const int64_t size = SizeOf(to.dtype);
  if (bits % size == 0 && LaunchTranspose(to.dtype, InItems(axes, size), source, target, stream)) {
    return;
  }
  const auto length = [](const Span& span) { return span.end - span.begin; };
  const bool small = std::max(length(from.span()), length(to.span())) < INT32_MAX / 2;
  const auto launch = [&](auto item) {
    (small ? Launch<decltype(item), int32_t> : Launch<decltype(item), int64_t>)(axes, source,
                                                                                target, stream);
  };
  if (bits % 16 == 0) return launch(uint4());
  if (bits % 8 == 0) return launch(uint64_t());
  if (bits % 4 == 0) return launch(uint32_t());
  if (bits % 2 == 0) return launch(uint16_t());
  launch(uint8_t());
}

}  // namespace tvm_cudnn
