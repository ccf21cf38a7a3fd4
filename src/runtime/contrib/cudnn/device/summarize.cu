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
constexpr int kMostAcross = 8;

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
  int64_t sample_stride, channel_stride, pixel_stride;
  int across, spans, parts;
  void* output;
  void* workspace;
};

template <int kCount>
__global__ void __launch_bounds__(kBlockThreads, 2) SumParts(const __grid_constant__ Summary s) {
  __shared__ Moments rows[kBlockThreads * kCount];
  unsigned index = blockIdx.x;
  const int64_t first = int64_t{kernel::Digit(index, s.spans)} * s.across * kCount;
  const int part = kernel::Digit(index, s.parts);
  const int64_t sample = index;
  const int64_t channel = first + threadIdx.x % s.across * kCount;
  const int down = kBlockThreads / s.across;
  const int64_t step = int64_t{down} * s.parts;
  kernel::RunningMoments<kCount> own;
  kernel::SyncGridDependency();
  kernel::AnyFloat{s.flat.dtype}.Visit([&](auto type) {
    using Type = decltype(type);
    if constexpr (sizeof(typename Type::Bits) <= 4) {
      const auto* plane = static_cast<const typename Type::Bits*>(s.y) + sample * s.sample_stride +
                          channel * s.channel_stride;
      for (int64_t pixel = part * down + threadIdx.x / s.across;
           channel < s.flat.channels && pixel < s.flat.pixels; pixel += kLoadsInFlight * step) {
        kernel::Pack<Type, kCount> packs[kLoadsInFlight];
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          if (pixel + i * step < s.flat.pixels)
            packs[i].Load(plane + (pixel + i * step) * s.pixel_stride);
        }
#pragma unroll
        for (int i = 0; i < kLoadsInFlight; ++i) {
          if (pixel + i * step < s.flat.pixels) own.Add(packs[i]);
        }
      }
    }
  });
#pragma unroll
  for (int i = 0; i < kCount; ++i) rows[threadIdx.x * kCount + i] = own[i];
  kernel::MergeRows<kBlockThreads>(rows, down, s.across * kCount);
  const int64_t mine = first + threadIdx.x;
  if (threadIdx.x >= s.across * kCount || mine >= s.flat.channels) return;
  if (s.parts == 1) return s(sample, mine, rows[threadIdx.x]);
  static_cast<Moments*>(s.workspace)[(sample * s.parts + part) * s.flat.channels + mine] =
      rows[threadIdx.x];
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
  int across = 1;
  while (flat.channels_last && across * length < flat.channels && across < kMostAcross) across *= 2;
  const int64_t spans = (flat.channels + across * length - 1) / (across * length);
  const int64_t blocks = flat.samples * spans;
  const int64_t most_parts = flat.pixels * across / (2 * kLoadsInFlight * kBlockThreads);
  const int64_t parts =
      std::max<int64_t>(std::min(FlatStatistics::kBlocks / blocks, most_parts), 1);
  const Summary summary{flat,
                        y,
                        pitch * flat.pixels,
                        flat.channels_last ? 1 : flat.pixels,
                        flat.channels_last ? pitch : 1,
                        across,
                        static_cast<int>(spans),
                        static_cast<int>(parts),
                        output,
                        workspace};
  LaunchDependent(length == 8 ? SumParts<8> : SumParts<1>, blocks * parts, stream, summary);
  if (parts == 1) return;
  const int64_t octets = (flat.channels + kernel::kMergedChannels - 1) / kernel::kMergedChannels;
  LaunchDependent(MergeParts, flat.samples * octets, stream, summary);
}

}  // namespace tvm_cudnn
