// Depthwise convolutions with any multiplier, and groups of a few channels. A thread sums a tile of
// kRows x kColumns outputs for kVector channels in registers, and walks down the rows of x that the
// tile needs. Channels last, kLanes threads side by side cover a run of channels, and kSlots tiles
// share it.

constexpr int kGroup = kChannels / kGroups;
constexpr int kGroupFilters = kFilters / kGroups;
constexpr int kRun = kLanes * kVector;
constexpr int kTilesAcross = CeilDiv(Width::kOutputs, kColumns);
constexpr int kTilesDown = CeilDiv(Height::kOutputs, kRows);
constexpr int kTiles = kTilesAcross * kTilesDown * Depth::kOutputs;
constexpr int kPixels = Depth::kSize * Height::kSize * Width::kSize;
constexpr int kOutputPixels = Depth::kOutputs * Height::kOutputs * Width::kOutputs;
constexpr int kPixelStride = kChannelsLast ? kChannels : 1;
constexpr int kOutputPixelStride = kChannelsLast ? kFilters : 1;

using Bits = Input::Bits;
using Inputs = Pack<Input, CeilDiv(kVector, kGroupFilters) * kGroup>;
using Weights = Pack<Float32, kVector>;

/// A thread's weights. A filter comes channel by channel, so neighbouring threads would read it far
/// apart: a small one is read once, and a larger one is transposed into shared memory.
class Filter {
 public:
  __device__ Filter(const Bits* w, int run, int lane) : lane_(lane) {
    const int channel = run + lane * kVector;
    w_ = w + channel * kTaps;
    if constexpr (kStaged) {
#pragma unroll 8
      for (int i = threadIdx.x; i < kRun * kLength; i += kThreads) {
        Pack<Input, 1> weight;
        if (run + i / kLength < kFilters) weight.Load(w + run * kLength + i);
        Staged()[i % kLength * kPitch + i / kLength] = weight[0];
      }
      __syncthreads();
    } else if constexpr (kChannelsLast) {
#pragma unroll
      for (int i = 0; i < kTaps; ++i) held_[i].Load(w_ + i * kVector);
    }
  }

  /// For each of the thread's channels, the weight of the group's input `member` at `tap`.
  __device__ void Get(int tap, int member, float (&weights)[kVector]) const {
    if (kFlip) tap = kTaps - 1 - tap;
    if constexpr (kStaged) {
      const Weights pack =
          reinterpret_cast<Weights*>(Staged() + (tap * kGroup + member) * kPitch)[lane_];
#pragma unroll
      for (int i = 0; i < kVector; ++i) weights[i] = pack[i];
    } else if constexpr (kChannelsLast) {
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        weights[i] = held_[(i * kTaps + tap) / kVector][(i * kTaps + tap) % kVector];
      }
    } else {
      Inputs pack;
      pack.Load(w_ + tap);
      weights[0] = pack[0];
    }
  }

 private:
  static constexpr int kLength = kTaps * kGroup;
  static constexpr int kPitch = kRun + kVector;  // The extra spreads the writes over the banks.

  __device__ static float* Staged() {
    extern __shared__ float4 memory[];
    return reinterpret_cast<float*>(memory);
  }

  const Bits* w_;
  int lane_;
  Pack<Input, kVector> held_[kChannelsLast && !kStaged ? kTaps : 1];
};

/// Adds what one row of x gives to one row of the tile.
__device__ void AddRow(const Inputs (&inputs)[kInputColumns], const Filter& filter, int first_tap,
                       float (&sums)[kColumns][kVector]) {
#pragma unroll
  for (int tap = 0; tap < Width::kTaps; ++tap) {
#pragma unroll
    for (int member = 0; member < kGroup; ++member) {
      float weights[kVector];
      filter.Get(first_tap + tap, member, weights);
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
        const Inputs& input =
            inputs[(column * Width::kStride + tap * Width::kDilation) / kColumnStep];
#pragma unroll
        for (int i = 0; i < kVector; ++i) {
          sums[column][i] += input[i / kGroupFilters * kGroup + member] * weights[i];
        }
      }
    }
  }
}

__device__ void AddPlane(const Bits* plane, int top, int left, const Filter& filter, int first_tap,
                         float (&sums)[kRows][kColumns][kVector]) {
  const Bits* corner = Anchor(plane + (top * Width::kSize + left) * kPixelStride);
#pragma unroll(kUnrolled ? kInputRows : 1)
  for (int i = 0; i < kInputRows; ++i) {
    const bool inside = Height::Holds(top + i * kRowStep);
    if (!kUnrolled && !inside) continue;
    const Bits* line = Anchor(corner + i * (kRowStep * Width::kSize * kPixelStride));
    Inputs inputs[kInputColumns];
#pragma unroll
    for (int j = 0; j < kInputColumns; ++j) {
      if (inside && Width::Holds(left + j * kColumnStep)) {
        inputs[j].Load(line + j * kColumnStep * kPixelStride);
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int reach = i * kRowStep - row * Height::kStride;
      const int tap = reach / Height::kDilation;
      if (reach >= 0 && reach % Height::kDilation == 0 && tap < Height::kTaps) {
        AddRow(inputs, filter, first_tap + tap * Width::kTaps, sums[row]);
      }
    }
  }
}

extern "C" __global__ __launch_bounds__(kThreads) void Convolve(const Operands operands) {
  constexpr int kRuns = CeilDiv(kFilters, kRun);
  const unsigned id = blockIdx.x * kThreads + threadIdx.x;
  const unsigned team = id / (kLanes * kSlots);
  const int lane = id % kLanes;
  const int run = (kChannelsLast ? team : id / kTiles) % kRuns * kRun;
  const int channel = run + lane * kVector;
  const unsigned tile = kChannelsLast ? team / kRuns * kSlots + id / kLanes % kSlots : id;
  const long long image = tile / (kChannelsLast ? kTiles : kTiles * kFilters);
  AwaitEarlierKernels();
  const Filter filter(operands.Get<Input>(kW), run, lane);
  if (image >= kBatch || channel >= kFilters) return;

  const int first_column = tile % kTilesAcross * kColumns;
  const int first_row = tile / kTilesAcross % kTilesDown * kRows;
  const int slice = tile % kTiles / (kTilesAcross * kTilesDown);
  const Bits* x = operands.Get<Input>(kX) + image * kPixels * kChannels +
                  channel / kGroupFilters * kGroup * (kChannelsLast ? 1 : kPixels);
  float sums[kRows][kColumns][kVector] = {};
#pragma unroll 1
  for (int tap = 0; tap < Depth::kTaps; ++tap) {
    const int depth = Depth::Origin(slice) + tap * Depth::kDilation;
    if (!Depth::Holds(depth)) continue;
    AddPlane(x + depth * (Height::kSize * Width::kSize * kPixelStride), Height::Origin(first_row),
             Width::Origin(first_column), filter,
             Depth::kTaps == 1 ? 0 : tap * Height::kTaps * Width::kTaps, sums);
  }

  const long long corner =
      Anchor(image * kOutputPixels * kFilters + channel * (kChannelsLast ? 1 : kOutputPixels) +
             ((slice * Height::kOutputs + first_row) * Width::kOutputs + first_column) *
                 kOutputPixelStride);
  const auto for_each_output = [&](const auto& body) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
        if ((Height::kOutputs % kRows == 0 || first_row + row < Height::kOutputs) &&
            (Width::kOutputs % kColumns == 0 || first_column + column < Width::kOutputs)) {
          body(row * kColumns + column,
               corner + (row * Width::kOutputs + column) * kOutputPixelStride, channel);
        }
      }
    }
  };
  Epilogue::Finish<kRows * kColumns, kVector>(operands, for_each_output, [&](int run, int i) {
    return sums[run / kColumns][run % kColumns][i];
  });
}
