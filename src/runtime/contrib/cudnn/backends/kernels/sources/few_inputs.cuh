// Few input channels, channels last, on the tensor cores. A block copies a patch of the image into
// shared memory as it is. There each row of the filter covers one run of neighbouring elements, so
// the matrix operand is read in place, in pairs, and no channel is padded.
#include "backends/kernels/sources/mma.cuh"

using Bits = Input::Bits;

constexpr int kRunLength = Width::kTaps * kChannels;
constexpr int kRunOctets = CeilDiv(kRunLength, 8);  // Four lanes take eight elements between them.
constexpr int kRuns = Depth::kTaps * Height::kTaps;
constexpr int kOctets = kRuns * kRunOctets;
constexpr int kPixelStep = Width::kStride * kChannels;
constexpr int kLine = (kColumns - 1) * kPixelStep + kRunLength;
constexpr int kLines = Depth::kTaps * kPatchRows;
constexpr int kTilesAcross = CeilDiv(Width::kOutputs, kColumns);
constexpr int kTilesDown = CeilDiv(Height::kOutputs, kRows);
constexpr int kTiles = kBatch * Depth::kOutputs * kTilesDown * kTilesAcross;
constexpr int kFilterSets = CeilDiv(kFilters, 32 * kSets) * kSets;  // Of 32 filters each.

struct Shared {
  // For each octet of the sum, each lane's B operands for four products.
  uint4 weights[kFilterSets][kSteps * 2][32];
  // Pairs must start at even elements, so a pixel that starts at an odd one reads a shifted copy.
  alignas(4) Bits patch[kPixelStep % 2 + 1][kLines][kPitch];
};
static_assert(sizeof(Shared) <= kSharedBytes);

// Filter 8t + 2j + e of a set is column 2t + e of product j, which leaves lane t with the sums of
// eight neighbouring channels.
__device__ int SlotOf(int filter) {
  return filter / 32 * (kSteps * 256) + (filter % 32 / 8 * 2 + filter % 2) * 16 + filter % 8 / 2;
}

__device__ void StageWeights(const Bits* w, Shared& shared) {
  constexpr int kWarps = kThreads / 32;
  const int warp = threadIdx.x / 32;
#pragma unroll
  for (int first = 0; first < kSteps * 8; first += 32) {
    const int pair = first + threadIdx.x % 32;
    if (pair >= kSteps * 8) break;
    const Bits* sources[2];
    bool exists[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int element = pair % (kRunOctets * 4) * 2 + half;
      const int tap = pair / (kRunOctets * 4) * Width::kTaps + element / kChannels;
      exists[half] = pair < kOctets * 4 && element < kRunLength;
      sources[half] = Anchor(
          w + ((warp * kTaps + (kFlip ? kTaps - 1 - tap : tap)) * kChannels + element % kChannels));
    }
    unsigned* slots =
        reinterpret_cast<unsigned*>(&shared.weights[0][pair / 4][pair % 4]) + SlotOf(warp);
#pragma unroll 16
    for (int filter = 0; filter < kFilterSets * 32; filter += kWarps) {
      const auto read = [&](int half) -> unsigned {
        return filter < kFilters && exists[half] ? Read(sources[half] + filter * kTaps * kChannels)
                                                 : 0;
      };
      slots[SlotOf(filter)] = read(0) | read(1) << 16;
    }
  }
}

struct Tile {
  __device__ explicit Tile(unsigned index)
      : column(index % kTilesAcross * kColumns),
        row(index / kTilesAcross % kTilesDown * kRows),
        slice(index / (kTilesAcross * kTilesDown) % Depth::kOutputs),
        image(index / (kTilesAcross * kTilesDown * Depth::kOutputs)) {}

  int column, row, slice;
  long long image;
};

/// A thread's share of a patch, held in registers while the patch before it is still in use. The
/// threads form rows of kSpan, which take the lines in turn.
class Share {
 public:
  __device__ void Fetch(const Bits* x, const Tile& tile) {
    constexpr int kRowLength = Width::kSize * kChannels;
    const int front = Depth::Origin(tile.slice);
    const int top = Height::Origin(tile.row) + first_row_;
    const int left = Width::Origin(tile.column) * kChannels + first_element_;
    const Bits* corner = Anchor(x + tile.image * (Depth::kSize * Height::kSize * kRowLength) +
                                ((front * Height::kSize + top) * kRowLength + left));
    ForEach([&](int plane, int row, int element, bool mine, unsigned& held) {
      const int depth = plane * Depth::kDilation;
      held = 0;
      if (mine & Depth::Holds(front + depth) & Height::Holds(top + row) &
          (unsigned(left + element) < kRowLength)) {
        held = Read(corner + ((depth * Height::kSize + row) * kRowLength + element));
      }
    });
  }

  __device__ void Stage(Shared& shared) {
    Bits* corner = &shared.patch[0][first_row_][first_element_];
    ForEach([&](int plane, int row, int element, bool mine, unsigned& held) {
      Bits* target = corner + (plane * kPatchRows + row) * kPitch + element;
      if (mine) *target = held;
      if (mine && kPixelStep % 2 == 1) target[kLines * kPitch - 1] = held;
    });
  }

 private:
  static constexpr int kAcross = CeilDiv(kLine, kSpan);
  static constexpr int kDown = CeilDiv(kPatchRows, kThreads / kSpan);

  // Rows and elements count from the thread's first. With && for &, each load would get a branch.
  template <typename Body>
  __device__ void ForEach(const Body& body) {
#pragma unroll
    for (int i = 0; i < Depth::kTaps * kDown * kAcross; ++i) {
      const int row = i / kAcross % kDown * (kThreads / kSpan);
      const int element = i % kAcross * kSpan;
      const bool mine = (row + kThreads / kSpan <= kPatchRows || first_row_ + row < kPatchRows) &
                        (element + kSpan <= kLine || first_element_ + element < kLine);
      body(i / (kAcross * kDown), row, element, mine, held_[i]);
    }
  }

  const int first_row_ = threadIdx.x / kSpan;
  const int first_element_ = threadIdx.x % kSpan;
  unsigned held_[Depth::kTaps * kDown * kAcross];
};

/// Where a pixel's first run starts in the patch, in pairs.
__device__ int StartOf(int pixel) {
  const int element = pixel % kColumns * kPixelStep;
  const int line = element % 2 * kLines + pixel / kColumns * Height::kStride;
  return line * (kPitch / 2) + element / 2;
}

/// The sums of kBands bands of 16 pixels, from `first_pixel` on, for kSets sets of filters.
__device__ void Multiply(const Shared& shared, int first_pixel, int first_set,
                         float (&sums)[kBands][kSets * 4][4]) {
  const int lane = threadIdx.x % 32;
  // The tile's width is a power of two, so the starts of a pixel's warp, band and lane add up.
  const unsigned* patch =
      reinterpret_cast<const unsigned*>(shared.patch) + StartOf(first_pixel + lane / 4) + lane % 4;
  // A zero weight is not enough to hide what follows a run, which may be infinite or NaN.
  const int left_over = kRunLength - (kRunOctets - 1) * 8 - lane % 4 * 2;
  const unsigned last_mask = left_over >= 2 ? ~0u : left_over == 1 ? 0xffff : 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    unsigned a[kBands][4] = {};
#pragma unroll
    for (int half = 0; half < 2 && step * 2 + half < kOctets; ++half) {
      const int run = (step * 2 + half) / kRunOctets;
      const int octet = (step * 2 + half) % kRunOctets;
      const int line = run / Height::kTaps * kPatchRows + run % Height::kTaps * Height::kDilation;
      const unsigned mask = (octet + 1) * 8 <= kRunLength ? ~0u : last_mask;
#pragma unroll
      for (int i = 0; i < kBands * 2; ++i) {
        a[i / 2][half * 2 + i % 2] = patch[StartOf(i * 8) + line * (kPitch / 2) + octet * 4] & mask;
      }
    }
#pragma unroll
    for (int set = 0; set < kSets; ++set) {
      const uint4 b0 = shared.weights[first_set + set][step * 2][lane];
      const uint4 b1 = shared.weights[first_set + set][step * 2 + 1][lane];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        Mma(Input(), sums[band][set * 4 + 0], a[band], b0.x, b1.x);
        Mma(Input(), sums[band][set * 4 + 1], a[band], b0.y, b1.y);
        Mma(Input(), sums[band][set * 4 + 2], a[band], b0.z, b1.z);
        Mma(Input(), sums[band][set * 4 + 3], a[band], b0.w, b1.w);
      }
    }
  }
}

__device__ void Store(const Operands& operands, const Tile& tile, int first_pixel, int first_set,
                      const float (&sums)[kBands][kSets * 4][4]) {
  const int lane = threadIdx.x % 32;
  const int top = tile.row + first_pixel / kColumns;
  const int left = tile.column + first_pixel % kColumns + lane / 4;
  const int first_channel = first_set * 32 + lane % 4 * 8;
  const long long corner = Anchor((tile.image * Depth::kOutputs + tile.slice) *
                                      (Height::kOutputs * Width::kOutputs * kFilters) +
                                  ((top * Width::kOutputs + left) * kFilters + first_channel));
  const auto for_each_output = [&](const auto& body) {
#pragma unroll
    for (int i = 0; i < kBands * 2; ++i) {
      const int row = i * 8 / kColumns;
      const int column = i * 8 % kColumns;
#pragma unroll
      for (int set = 0; set < kSets; ++set) {
        const int channel = first_channel + set * 32;
        if ((Height::kOutputs % kRows == 0 || top + row < Height::kOutputs) &&
            (Width::kOutputs % kColumns == 0 || left + column < Width::kOutputs) &&
            (kFilters == kFilterSets * 32 || channel < kFilters)) {
          body(i * kSets + set, corner + ((row * Width::kOutputs + column) * kFilters + set * 32),
               channel);
        }
      }
    }
  };
  Epilogue::Finish<kBands * 2 * kSets, 8>(operands, for_each_output, [&](int run, int j) {
    const int i = run / kSets;
    return sums[i / 2][run % kSets * 4 + j / 2][i % 2 * 2 + j % 2];
  });
}

extern "C" __global__ __launch_bounds__(kThreads,
                                        kResident) void Convolve(const Operands operands) {
  extern __shared__ uint4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const int first_pixel = threadIdx.x / 32 * (kBands * 16);
  Share share;
  AwaitEarlierKernels();
  share.Fetch(operands.Get<Input>(kX), Tile(blockIdx.x));
  StageWeights(operands.Get<Input>(kW), shared);
  for (unsigned index = blockIdx.x; index < kTiles; index += gridDim.x) {
    share.Stage(shared);
    __syncthreads();
    if (index + gridDim.x < kTiles) share.Fetch(operands.Get<Input>(kX), Tile(index + gridDim.x));
#pragma unroll 1
    for (int set = 0; set < kFilterSets; set += kSets) {
      float sums[kBands][kSets * 4][4] = {};
      Multiply(shared, first_pixel, set, sums);
      Store(operands, Tile(index), first_pixel, set, sums);
    }
    __syncthreads();
  }
}
