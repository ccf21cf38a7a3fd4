// The statistics of a result, in a pass of their own. A block has a few vectors of channels across
// and rows of threads down the pixels. Where that makes too few blocks, they share the pixels out.
#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "kernels/common/any_type.cuh"
#include "kernels/epilogue/moments.cuh"

namespace tvm_cudnn {
namespace {

using kernel::Moments;

constexpr int kLoadsInFlight = 8;

struct Summary {
  __device__ void operator()(int64_t sample, int64_t channel, const Moments& all) const {
    for (int row = 0; row < flat.rows; ++row) {
      const float value[1] = {row == 0 ? all.mean : all.squares / all.count};
      StoreAt(output, flat.MeanOffset(sample, channel) + row * flat.variance_offset(),
              Round(kernel::AnyFloat{flat.out_dtype}, value));
    }
  }

  FlatStatistics flat;
  const void* y;
  int64_t sample_stride, channel_stride, pixel_stride, part_pixels;
  int across, spans, parts;
  void* output;
  void* workspace;
};

// A block sums deviations from its first pixel, since plain squares would cancel.
template <int kCount>
__global__ void __launch_bounds__(kBlockThreads, 2) SumParts(const __grid_constant__ Summary s) {
  constexpr int kWarps = kBlockThreads / 32;
  __shared__ float2 totals[kWarps][kCount][33];
  __shared__ float origins[kCount][33];
  unsigned index = blockIdx.x;
  const int64_t first = int64_t{kernel::Digit(index, s.spans)} * s.across * kCount;
  const int part = kernel::Digit(index, s.parts);
  const int64_t sample = index;
  const int vector = threadIdx.x % s.across;
  const int down = kBlockThreads / s.across;
  const int64_t begin = part * s.part_pixels;
  const int count = static_cast<int>(min(s.part_pixels, s.flat.pixels - begin));
  float origin[kCount] = {};
  float2 sums[kCount] = {};
  kernel::SyncGridDependency();
  kernel::AnyFloat{s.flat.dtype}.Visit([&](auto type) {
    using Type = decltype(type);
    if constexpr (sizeof(typename Type::Bits) <= 4) {
      const int64_t channel = first + vector * kCount;
      if (channel >= s.flat.channels) return;
      const auto* plane = static_cast<const typename Type::Bits*>(s.y) + sample * s.sample_stride +
                          channel * s.channel_stride + begin * s.pixel_stride;
      kernel::Pack<Type, kCount> corner;
      corner.Load(plane);
      for (int pixel = threadIdx.x / s.across; pixel < count; pixel += kLoadsInFlight * down) {
        kernel::Pack<Type, kCount> packs[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          packs[i].Load(plane + (pixel + i * down < count ? pixel + i * down : 0) * s.pixel_stride);
        }
#pragma unroll
        for (int i = 0; i < kLoadsInFlight * kCount; ++i) {
          const float deviation = packs[i / kCount][i % kCount] - corner[i % kCount];
          sums[i % kCount].x += deviation;
          sums[i % kCount].y += deviation * deviation;
        }
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) origin[i] = corner[i];
    }
  });
  for (int gap = s.across; gap < 32; gap *= 2) {
#pragma unroll
    for (float2& sum : sums) {
      sum = {sum.x + __shfl_xor_sync(~0U, sum.x, gap), sum.y + __shfl_xor_sync(~0U, sum.y, gap)};
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    totals[threadIdx.x / 32][i][threadIdx.x % 32] = sums[i];
    if (threadIdx.x < 32) origins[i][threadIdx.x] = origin[i];
  }
  __syncthreads();
  const int64_t mine = first + threadIdx.x;
  if (threadIdx.x >= s.across * kCount || mine >= s.flat.channels) return;
  float2 total{};
#pragma unroll
  for (const auto& warp : totals) {
    const float2 more = warp[threadIdx.x % kCount][threadIdx.x / kCount];
    total = {total.x + more.x, total.y + more.y};
  }
  const Moments all = Moments::About(origins[threadIdx.x % kCount][threadIdx.x / kCount],
                                     static_cast<float>(count), total.x, total.y);
  if (s.parts == 1) return s(sample, mine, all);
  static_cast<Moments*>(s.workspace)[(sample * s.parts + part) * s.flat.channels + mine] = all;
}

__global__ void MergeParts(const __grid_constant__ Summary s) {
  __shared__ Moments rows[kBlockThreads];
  kernel::MergeParts<kBlockThreads>(s.workspace, s.parts, static_cast<int>(s.flat.channels), rows,
                                    s);
}

}  // namespace

void LaunchSummarize(const FlatStatistics& flat, const void* y, int gap, void* output,
                     void* workspace, cudaStream_t stream) {
  const int64_t pitch = flat.channels + gap;
  const int length = flat.channels_last && flat.channels % 8 == 0 && gap % 8 == 0 ? 8 : 1;
  const int most_across = flat.pixels <= 8 * kLoadsInFlight     ? 32
                          : flat.pixels <= 128 * kLoadsInFlight ? 4
                                                                : 8;
  int across = 1;
  while (flat.channels_last && across * length < flat.channels && across < most_across) across *= 2;
  const int64_t spans = CeilDiv(flat.channels, int64_t{across} * length);
  const int64_t blocks = flat.samples * spans;
  const int64_t turn = kLoadsInFlight * kBlockThreads / across;  // Pixels.
  const int64_t most_parts = std::max<int64_t>(FlatStatistics::kBlocks / blocks, 1);
  const int64_t part_pixels = std::max<int64_t>(CeilDiv(flat.pixels, most_parts * turn), 2) * turn;
  const int64_t parts = CeilDiv(flat.pixels, part_pixels);
  if (part_pixels > INT32_MAX / 2)
    throw RuntimeError("a sample has too many pixels for statistics");
  const Summary summary{flat,
                        y,
                        pitch * flat.pixels,
                        flat.channels_last ? 1 : flat.pixels,
                        flat.channels_last ? pitch : 1,
                        part_pixels,
                        across,
                        static_cast<int>(spans),
                        static_cast<int>(parts),
                        output,
                        workspace};
  LaunchDependent(length == 8 ? SumParts<8> : SumParts<1>, blocks * parts, stream, summary);
  if (parts == 1) return;
  const int64_t octets = CeilDiv(flat.channels, kernel::kMergedChannels);
  LaunchDependent(MergeParts, flat.samples * octets, stream, summary);
}

}  // namespace tvm_cudnn
