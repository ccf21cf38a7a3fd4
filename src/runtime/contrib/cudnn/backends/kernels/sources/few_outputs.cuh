// Few output channels, channels last, on the tensor cores. Each pixel of a patch is multiplied once
// by every tap of every filter, straight from global memory. The outputs then add up these partial
// sums from shared memory.
#include "backends/kernels/sources/mma.cuh"

using Bits = Input::Bits;
using Channels = Pack<Input, 8>;

constexpr int kProducts = CeilDiv(kFilters * kTaps, 8);
constexpr int kBands = 2;
constexpr int kTilesAcross = CeilDiv(Width::kOutputs, kColumns);
constexpr int kTilesDown = CeilDiv(Height::kOutputs, kRows);

using Partials = float[kFilters * kTaps][kPitch];
static_assert(sizeof(Partials) <= kSharedBytes);

// The order of a sum's terms is free, so a lane takes eight neighbouring channels of both operands.
__device__ void Multiply(const Bits* image, const Bits* w, int top, int left, int first_pixel,
                         Partials& partials) {
  const int g = threadIdx.x % 32 / 4;
  const int t = threadIdx.x % 4;
  float sums[kBands][kProducts][4] = {};
#pragma unroll 4
  for (int first = 0; first < kChannels; first += 32) {
    const int channel = first + t * 8;
    const bool exists = kChannels % 32 == 0 || channel < kChannels;
    Channels inputs[kBands * 2];
#pragma unroll
    for (int i = 0; i < kBands * 2; ++i) {
      const int row = top + (first_pixel + i * 8 + g) / kPatchColumns;
      const int column = left + (first_pixel + i * 8 + g) % kPatchColumns;
      if (exists && Height::Holds(row) && Width::Holds(column)) {
        inputs[i].Load(image + ((row * Width::kSize + column) * kChannels + channel));
      }
    }
#pragma unroll
    for (int product = 0; product < kProducts; ++product) {
      Channels weights;
      if (exists && product * 8 + g < kFilters * kTaps)
        weights.Load(w + ((product * 8 + g) * kChannels + channel));
#pragma unroll
      for (int i = 0; i < kBands * 2; ++i) {
        const unsigned* upper = inputs[i / 2 * 2].words + i % 2 * 2;
        const unsigned* lower = inputs[i / 2 * 2 + 1].words + i % 2 * 2;
        Mma(Input(), sums[i / 2][product], {upper[0], lower[0], upper[1], lower[1]},
            weights.words[i % 2 * 2], weights.words[i % 2 * 2 + 1]);
      }
    }
  }
#pragma unroll
  for (int product = 0; product < kProducts; ++product) {
#pragma unroll
    for (int i = 0; i < kBands * 4; ++i) {
      const int column = product * 8 + t * 2 + i % 2;
      if (column < kFilters * kTaps)
        partials[column][first_pixel + i / 2 * 8 + g] = sums[i / 4][product][i % 4];
    }
  }
}

extern "C" __global__ __launch_bounds__(kThreads) void Convolve(const Operands operands) {
  extern __shared__ float memory[];
  Partials& partials = *reinterpret_cast<Partials*>(memory);
  AwaitEarlierKernels();
  const int first_column = blockIdx.x % kTilesAcross * kColumns;
  const int first_row = blockIdx.x / kTilesAcross % kTilesDown * kRows;
  const long long image = blockIdx.x / (kTilesAcross * kTilesDown);
#pragma unroll 1
  for (int pixel = threadIdx.x / 32 * kBands * 16; pixel < kPatchRows * kPatchColumns;
       pixel += kThreads / 32 * kBands * 16) {
    Multiply(operands.Get<Input>(kX) + image * (Height::kSize * Width::kSize * kChannels),
             operands.Get<Input>(kW), Height::Origin(first_row), Width::Origin(first_column), pixel,
             partials);
  }
  __syncthreads();

  for (int i = threadIdx.x; i < kRows * kColumns * kFilters; i += kThreads) {
    const int filter = i % kFilters;
    const int column = i / kFilters % kColumns;
    const int row = i / (kFilters * kColumns);
    if (first_row + row >= Height::kOutputs || first_column + column >= Width::kOutputs) continue;
    float sum = 0;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int down = row * Height::kStride + tap / Width::kTaps * Height::kDilation;
      const int across = column * Width::kStride + tap % Width::kTaps * Width::kDilation;
      sum +=
          partials[filter * kTaps + (kFlip ? kTaps - 1 - tap : tap)][down * kPatchColumns + across];
    }
    const long long pixel =
        (image * Height::kOutputs + first_row + row) * Width::kOutputs + first_column + column;
    Epilogue::Finish<1, 1>(
        operands, [&](const auto& body) { body(0, pixel * kFilters + filter, filter); },
        [&](int, int) { return sum; });
  }
}
