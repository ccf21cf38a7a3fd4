// Dense layers and wide groups on Hopper, channels last. With kSharedTaps, the padded images are
// laid end to end on a grid of kGridRows x kGridColumns each, where a tap of the filter is a fixed
// distance. So a block copies its pixels once and uses them for every tap, and outputs that fall in
// the padding are dropped. Otherwise the grid is the output's, and each tap has a copy of its own.
// One warp copies, and kTeams warpgroups multiply.
#include "backends/kernels/sources/hopper.cuh"

constexpr int kTilePixels = kTeams * 64;
constexpr int kGroupChannels = kChannels / kGroups;
constexpr int kGroupFilters = kFilters / kGroups;
constexpr int kGroupTiles = CeilDiv(kGroupFilters, kTileFilters);
constexpr int kFilterTiles = kGroups * kGroupTiles;
constexpr int kPixelTiles = CeilDiv(kBatch * kGridRows * kGridColumns, kTilePixels);
constexpr int kParts = CeilDiv(kTileFilters, 128);
constexpr int kPartFilters = kTileFilters / kParts;

using Sums = float[kParts][kPartFilters / 2];

/// Buffers that are filled and emptied in turn. Producer and consumers each walk their own copy.
template <int kStages, int kStageBytes>
class Ring {
 public:
  static constexpr int kBytes = kStages * kStageBytes;
  static constexpr int kBarrierBytes = kStages * 16;

  __device__ Ring(unsigned buffers, unsigned barriers) : buffers_(buffers), barriers_(barriers) {}

  __device__ void Init() const {
    if (threadIdx.x >= kStages) return;
    InitBarrier(barriers_ + threadIdx.x * 16, 1);
    InitBarrier(barriers_ + threadIdx.x * 16 + 8, kTeams * 4);
  }

  __device__ unsigned buffer() const { return buffers_ + stage_ * kStageBytes; }
  __device__ unsigned full() const { return barriers_ + stage_ * 16; }
  __device__ unsigned empty() const { return full() + 8; }

  __device__ void BeginFilling() const {
    Await(empty(), lap_ ^ 1);
    ArriveExpecting(full(), kStageBytes);
  }

  __device__ void AwaitFull(bool filled_once = false) const {
    Await(full(), filled_once ? 0 : lap_);
  }

  __device__ void Advance() {
    if (++stage_ < kStages) return;
    stage_ = 0;
    lap_ ^= 1;
  }

 private:
  unsigned buffers_, barriers_;
  unsigned stage_ = 0, lap_ = 0;
};

using PixelRing = Ring<kPixelStages, kCopies * kCopyPixels * 128>;
using WeightRing = Ring<kWeightStages, kTileFilters * 128>;
static_assert(1024 + PixelRing::kBytes + WeightRing::kBytes + PixelRing::kBarrierBytes +
                  WeightRing::kBarrierBytes <=
              kSharedBytes);

struct Place {
  __device__ explicit Place(unsigned pixel)
      : column(pixel % kGridColumns),
        row(pixel / kGridColumns % kGridRows),
        image(pixel / (kGridColumns * kGridRows)) {}

  __device__ bool IsOutput() const {
    return column < Width::kOutputs && row < Height::kOutputs && image < kBatch;
  }

  __device__ long long Offset() const {
    return static_cast<long long>((image * Height::kOutputs + row) * Width::kOutputs + column) *
           kFilters;
  }

  int column, row, image;
};

__device__ void Produce(const TensorMap& x, const TensorMap& w, int tile, int first_filter,
                        bool with_weights, PixelRing& pixels, WeightRing& weights) {
  const int first_channel = first_filter / kGroupFilters * kGroupChannels;
#pragma unroll 1
  for (int channel = 0; channel < kGroupChannels; channel += 64) {
#pragma unroll 1
    for (int tap = 0; tap < (kSharedTaps && !with_weights ? 1 : kTaps); ++tap) {
      if (!kSharedTaps || tap == 0) {
        pixels.BeginFilling();
#pragma unroll
        for (int copy = 0; copy < kCopies; ++copy) {
          const Place first(tile * kTilePixels + copy * kCopyPixels);
          CopyPixels(pixels.buffer() + copy * kCopyPixels * 128, x, pixels.full(),
                     first_channel + channel, Width::Origin(first.column),
                     Height::Origin(first.row), first.image, tap % Width::kTaps * Width::kDilation,
                     tap / Width::kTaps * Height::kDilation);
        }
        pixels.Advance();
      }
      if (!with_weights) continue;
      weights.BeginFilling();
      CopyBox(weights.buffer(), w, weights.full(),
              (kFlip ? kTaps - 1 - tap : tap) * kGroupChannels + channel, first_filter / 32);
      weights.Advance();
    }
  }
}

/// Frees a step's buffers once its products are done, which is known one step later.
class Leases {
 public:
  __device__ void Exchange(unsigned pixels, unsigned weights) {
    if (threadIdx.x % 32 == 0 && pixels_ != 0) Arrive(pixels_);
    if (threadIdx.x % 32 == 0 && weights_ != 0) Arrive(weights_);
    pixels_ = pixels;
    weights_ = weights;
  }

 private:
  unsigned pixels_ = 0, weights_ = 0;
};

template <int kChunkChannels>
__device__ void MultiplyChunk(int team, PixelRing& pixels, WeightRing& weights, Leases& leases,
                              Sums& sums) {
#pragma unroll 1
  for (int tap = 0; tap < kTaps; ++tap) {
    if (!kSharedTaps || tap == 0) pixels.AwaitFull();
    const int distance = tap / Width::kTaps * (Height::kDilation * kGridColumns) +
                         tap % Width::kTaps * Width::kDilation;
    const auto a = MatrixAt(pixels.buffer() + (team * 64 + kSharedTaps * distance) * 128);
    const auto b = MatrixAt(weights.buffer());
    weights.AwaitFull(kWeightsStay);
    BeginProducts();
#pragma unroll
    for (int step = 0; step < kChunkChannels / 16; ++step) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        Product(Input(), sums[part], a + step * 32 / 16,
                b + (part * kPartFilters * 128 + step * 32) / 16);
      }
    }
    CommitProducts();
    AwaitProducts<1>();
    const bool last_use = !kSharedTaps || tap == kTaps - 1;
    leases.Exchange(last_use ? pixels.empty() : 0, kWeightsStay ? 0 : weights.empty());
    weights.Advance();
    if (last_use) pixels.Advance();
  }
}

// The filter's tensor map orders each 32 filters so that a lane holds eight neighbouring channels.
__device__ void Consume(const Operands& operands, int team, int tile, int first_filter,
                        PixelRing& pixels, WeightRing& weights) {
  const int first_pixel =
      tile * kTilePixels + team * 64 + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
  const int first_channel = first_filter + threadIdx.x % 4 * 8;
  const auto for_each_output = [&](const auto& body) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Place place(first_pixel + half * 8);
      const long long offset = Anchor(place.Offset() + first_channel);
      if (!place.IsOutput()) continue;
#pragma unroll
      for (int channel = 0; channel < kTileFilters; channel += 32) {
        if (kGroupFilters % kTileFilters == 0 ||
            first_filter % kGroupFilters + channel < kGroupFilters) {
          body((half * kTileFilters + channel) / 32, offset + channel, first_channel + channel);
        }
      }
    }
  };
  for_each_output([&](int, long long offset, int) { Epilogue::Prefetch(operands, offset); });

  Sums sums = {};
  Leases leases;
#pragma unroll 1
  for (int chunk = 0; chunk < kGroupChannels / 64; ++chunk)
    MultiplyChunk<64>(team, pixels, weights, leases, sums);
  if constexpr (kGroupChannels % 64 != 0)
    MultiplyChunk<kGroupChannels % 64>(team, pixels, weights, leases, sums);
  AwaitProducts<0>();
  leases.Exchange(0, 0);

  Epilogue::Finish<2 * kTileFilters / 32, 8>(operands, for_each_output, [&](int run, int j) {
    const int half = run * 32 / kTileFilters;
    const int channel = run * 32 % kTileFilters;
    float& sum =
        sums[channel / kPartFilters][channel % kPartFilters / 2 + j / 2 * 4 + half * 2 + j % 2];
    asm volatile("" : "+f"(sum));  // Keeps the read after the wait.
    return sum;
  });
}

extern "C" __global__ __launch_bounds__(kThreads, kResident) void Convolve(
    const Operands operands, const __grid_constant__ TensorMap x,
    const __grid_constant__ TensorMap w) {
  extern __shared__ char memory[];
  const unsigned base =
      (static_cast<unsigned>(__cvta_generic_to_shared(memory)) + 1023) / 1024 * 1024;
  const unsigned barriers = base + PixelRing::kBytes + WeightRing::kBytes;
  PixelRing pixels(base, barriers);
  WeightRing weights(base + PixelRing::kBytes, barriers + PixelRing::kBarrierBytes);
  pixels.Init();
  weights.Init();
  if (threadIdx.x == kTeams * 128)
    asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1];" ::"l"(&x), "l"(&w));
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  AwaitEarlierKernels();

  // A block keeps its filters, so that their weights can stay in shared memory if they fit.
  const int group = blockIdx.x % kFilterTiles / kGroupTiles;
  const int first_filter = group * kGroupFilters + blockIdx.x % kGroupTiles * kTileFilters;
  const int first_tile = blockIdx.x / kFilterTiles;
  const int tile_step = gridDim.x / kFilterTiles;
  const int team = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (team < kTeams) {
#pragma unroll 1
    for (int tile = first_tile; tile < kPixelTiles; tile += tile_step)
      Consume(operands, team, tile, first_filter, pixels, weights);
  } else if (threadIdx.x % 32 == 0) {
#pragma unroll 1
    for (int tile = first_tile; tile < kPixelTiles; tile += tile_step) {
      Produce(x, w, tile, first_filter, !kWeightsStay || tile == first_tile, pixels, weights);
    }
  }
}
