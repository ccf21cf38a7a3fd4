// A pointwise layer that expands, a depthwise one, and perhaps a pointwise one that projects. A
// block takes a tile of pixels through the wide channels, a chunk at a time, all on mma.sync.
//
//     patch of x ── Expand ──> expanded patch ── Slide ──> filtered tile ── Project ──> sums
//                              [ one chunk ]               [ one chunk ]               all chunks
#ifndef TVM_CUDNN_KERNELS_FAMILIES_SEPARABLE_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_SEPARABLE_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"
#include "kernels/epilogue/moments.cuh"
#include "kernels/loaders/shared_matrices.cuh"
#include "kernels/mainloops/diagonal_loop.cuh"
#include "kernels/mainloops/mma_loop.cuh"

namespace tvm_cudnn::kernel {

template <bool kFirst, class A, class B>
struct Either {
  using Type = A;
};

template <class A, class B>
struct Either<false, A, B> {
  using Type = B;
};

/// The last member is the Config itself.
template <class Config>
class Separable {
 public:
  __device__ static void Run(const Addresses& last, const Addresses& first,
                             const Addresses& previous) {
    Separable(first, previous, last).RunTile();
  }
  __device__ static void Run(const Addresses& last, const Addresses& first) {
    Run(last, first, last);
  }

 private:
  static constexpr bool kProjects = Config::kProjects;
  using First = typename Config::First;
  using Middle = typename Either<kProjects, typename Config::Previous, Config>::Type;
  using Height = typename Middle::Height;
  using Width = typename Middle::Width;

  static constexpr int kThreads = Config::kThreads, kWarps = kThreads / 32, kPiece = Config::kPiece;
  static constexpr int kChunk = Config::kChunk, kChunks = Config::kBlockChunks;
  static constexpr int kMiddle = Middle::kFilters;
  static constexpr int kSize = sizeof(typename First::Input::Bits);
  static constexpr int kTileRows = Config::kTileRows, kTileColumns = Config::kTileColumns;
  static constexpr int kTilePixels = kTileRows * kTileColumns;
  static constexpr int kPitch = Config::kPitch, kPatchPixels = Config::kPatchRows * kPitch;
  static constexpr int kPlaneBytes = Config::kPlaneSlots * 16;
  static constexpr int kTilesAcross = CeilDiv(Width::kOutputs, kTileColumns);
  static constexpr int kTilesDown = CeilDiv(Height::kOutputs, kTileRows);
  // The tile is cut into strips of kRows rows, whose columns stand side by side in bands of 16.
  static constexpr int kRows = Config::kRows, kStripColumns = kTilePixels / kRows;
  static constexpr int kStripBands = CeilDiv(kStripColumns, 16);

  using Expansion =
      SharedMatrices<typename First::Input, Config::kExpandBands, 1, Config::kInputBytes>;
  using Projection = SharedMatrices<typename Config::Input, Config::kProjectBands,
                                    Config::kProjectSets, kChunk * kSize>;
  using ProjectLoop = MmaLoop<Projection>;
  using SlideLoop = DiagonalLoop<Middle, kRows, kPitch>;

  __device__ Separable(const Addresses& first, const Addresses& middle, const Addresses& last)
      : first_(first), middle_(middle), last_(last) {
    unsigned index = blockIdx.x;
    first_channel_ = Digit(index, CeilDiv(kMiddle, kChunk * kChunks)) * kChunk * kChunks;
    tile_ = index;
    left_ = Digit(index, kTilesAcross) * kTileColumns;
    top_ = Digit(index, kTilesDown) * kTileRows;
    image_ = index;
  }

  // Shared memory, whose parts the host has laid out. Those that are copied have two buffers.
  __device__ static unsigned At(int offset, int bytes = 0, int chunk = 0) {
    return SharedAddress(SharedMemory<char>()) + offset + (chunk & 1) * bytes;
  }
  __device__ static unsigned Patch() { return At(Config::kPatchAt); }
  __device__ static unsigned Expanded() { return At(Config::kExpandedAt); }
  __device__ static unsigned Filtered() { return At(Config::kFilteredAt); }
  __device__ static unsigned ExpandWeights(int chunk) {
    return At(Config::kExpandWeightsAt, Config::kExpandWeightsBytes, chunk);
  }
  __device__ static unsigned SlideWeights(int chunk) {
    return At(Config::kSlideWeightsAt, Config::kSlideWeightsBytes, chunk);
  }
  __device__ static unsigned ProjectWeights(int chunk) {
    return At(Config::kProjectWeightsAt, Config::kProjectWeightsBytes, chunk);
  }

  __device__ int ChannelOf(int chunk) const { return first_channel_ + chunk * kChunk; }
  __device__ static bool Exists(int channel) {
    return kMiddle % (kChunk * kChunks) == 0 || channel < kMiddle;
  }

  /// Where a pixel of the patch lies in its image. Negative in the padding.
  __device__ int InputPixel(unsigned pixel) const {
    const int across = Digit(pixel, kPitch / Width::kStride) * Width::kStride;
    const int column = Width::Origin(left_) + across + Digit(pixel, Width::kStride);
    const int row = Height::Origin(top_) + pixel;
    return Height::Holds(row) && Width::Holds(column) ? row * Width::kSize + column : -1;
  }

  /// Where a pixel of the tile lies in y, counted over the batch. Negative if it hangs over.
  __device__ int OutputPixel(unsigned pixel) const {
    const int row = top_ + pixel / kTileColumns, column = left_ + pixel % kTileColumns;
    const bool inside = pixel < kTilePixels &&
                        (Height::kOutputs % kTileRows == 0 || row < Height::kOutputs) &&
                        (Width::kOutputs % kTileColumns == 0 || column < Width::kOutputs);
    return inside ? (image_ * Height::kOutputs + row) * Width::kOutputs + column : -1;
  }

  __device__ const char* Image() const {
    return static_cast<const char*>(first_[Role::kX]) +
           static_cast<long long>(image_) * (Height::kSize * Width::kSize * First::kChannels) *
               kSize;
  }

  __device__ void RunTile() {
    PrefetchWeights<First, kThreads>(first_);
    PrefetchWeights<Middle, kThreads>(middle_);
    if constexpr (kProjects) PrefetchWeights<Config, kThreads>(last_);
    SyncGridDependency();
    CopyRows<kThreads, kPatchPixels, Config::kInputBytes, kPiece, Expansion::kPitch>(
        Patch(), Image(), [&](int pixel, int byte) {
          constexpr int kBytes = First::kChannels * kSize;
          return byte < kBytes && InputPixel(pixel) >= 0 ? InputPixel(pixel) * kBytes + byte : -1;
        });
    CopyExpandWeights(0);
    CopyAhead(0);
    PrefetchOperands();
    Meet();

    typename ProjectLoop::Sums sums = {};
#pragma unroll 1
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      Expand(chunk);
      Meet();
      if (chunk + 1 < kChunks) CopyAhead(chunk + 1);
      Slide(chunk);
      __syncthreads();
      if constexpr (kProjects) {
        Project(chunk, sums);
      } else {
        StoreFiltered(chunk);
      }
    }
    if constexpr (kProjects) FinishProjection(sums);
  }

  __device__ static void Meet() {
    CpAsyncWaitAll();
    __syncthreads();
  }

  __device__ void CopyExpandWeights(int chunk) const {
    CopyRows<kThreads, kChunk, Config::kInputBytes, kPiece, Expansion::kPitch>(
        ExpandWeights(chunk), first_[Role::kW], [&](int row, int byte) {
          constexpr int kBytes = First::kChannels * kSize;
          const int filter = ChannelOf(chunk) + Expansion::FilterIn(row);
          return byte < kBytes && Exists(filter) ? filter * kBytes + byte : -1;
        });
  }

  /// Starts all that is needed from a chunk's first barrier to the next chunk's. Channels past the
  /// last get weights of zero.
  __device__ void CopyAhead(int chunk) const {
    const int first = ChannelOf(chunk);
    if (chunk + 1 < kChunks) CopyExpandWeights(chunk + 1);
    constexpr int kBytes = Middle::kTaps * kSize;
    CopyRows<kThreads, 1, kChunk * kBytes, kPiece, 0>(
        SlideWeights(chunk), middle_[Role::kW],
        [&](int, int byte) { return Exists(first + byte / kBytes) ? first * kBytes + byte : -1; });
    if constexpr (kProjects) {
      CopyRows<kThreads, CeilDiv(Config::kFilters, 32) * 32, kChunk * kSize, kPiece,
               Projection::kPitch>(ProjectWeights(chunk), last_[Role::kW], [&](int row, int byte) {
        const int filter = Projection::FilterIn(row);
        return filter < Config::kFilters && Exists(first + byte / kSize)
                   ? (filter * kMiddle + first) * kSize + byte
                   : -1;
      });
    }
  }

  // Each chunk would otherwise wait for the L2 cache twice, to read its biases.
  __device__ void PrefetchOperands() const {
    const int channel = first_channel_ + threadIdx.x * 16;
    if (threadIdx.x * 16 >= kChunk * kChunks || channel >= kMiddle) return;
    const auto prefetch = [](const void* line) { PrefetchToL1(line); };
    First::Epilogue::ForEachLine(first_, channel, prefetch);
    Middle::Epilogue::ForEachLine(middle_, channel, prefetch);
  }

  /// Calls `body(task)` for each of this warp's share.
  template <int kTasks, typename Body>
  __device__ static void ForEachTask(const Body& body) {
#pragma unroll(kTasks <= 2 * kWarps && kRows * Middle::kTaps <= 63 ? 2 : 1)
    for (int turn = 0; turn < kTasks; turn += kWarps) {
      const unsigned task = turn + threadIdx.x / 32;
      if (kTasks % kWarps == 0 || task < kTasks) body(task);
    }
  }

  __device__ void Expand(int chunk) const {
    constexpr int kBands = Expansion::kBands, kSets = kChunk / 32;
    ForEachTask<CeilDiv(kPatchPixels, 16 * kBands) * kSets>([&](unsigned task) {
      const unsigned place = task % kSets * 32 + threadIdx.x % 4 * 8, band = task / kSets * kBands;
      const int channel = Exists(ChannelOf(chunk) + place) ? ChannelOf(chunk) + place : 0;
      typename MmaLoop<Expansion>::Sums sums = {};
      MmaLoop<Expansion>::Run(Expansion(Patch(), band, ExpandWeights(chunk), task % kSets), sums);
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        const unsigned pixel = band * 16 + i * 8 + threadIdx.x % 32 / 4;
        auto result = ResultsOf<8>(typename First::Epilogue(), first_, 0, channel,
                                   [&](int j) { return Expansion::Get(sums[i / 2], i % 2, 0, j); });
        if (InputPixel(pixel) < 0) result.Fill(Middle::kPadValue & 0xFF);
        if (kPatchPixels % (16 * kBands) == 0 || pixel < kPatchPixels) {
          result.StoreShared(Expanded() + place * kSize / 16 * kPlaneBytes + place * kSize % 16 +
                             pixel * 16);
        }
      }
    });
  }

  /// Where the first row of one of the strips' columns lies, in rows of `pitch` that are `step`
  /// apart.
  __device__ static unsigned TopOf(unsigned column, int step, int pitch) {
    return column / kTileColumns * (kRows * step * pitch) + column % kTileColumns;
  }

  __device__ void Slide(int chunk) const {
    ForEachTask<kStripBands * kChunk / 8>([&](unsigned task) {
      const unsigned lane = threadIdx.x % 32, first = task / (kChunk / 8) * 16,
                     place = task % (kChunk / 8) * 8;
      const int channel = ChannelOf(chunk) + place + lane % 4 * 2;
      const unsigned own = first + lane % 16 < kStripColumns ? first + lane % 16 : first;
      typename SlideLoop::Sums sums = {};
      SlideLoop::Run(
          SharedPointer<uint4>(Expanded() + place * kSize / 16 * kPlaneBytes) +
              TopOf(own, Height::kStride, kPitch),
          SharedPointer<typename SlideLoop::Bits>(SlideWeights(chunk)) + place * Middle::kTaps,
          place * kSize % 16 / 8, sums);
      float totals[3] = {};  // Of the two channels, and the count.
#pragma unroll
      for (int i = 0; i < 2 * kRows; ++i) {
        const unsigned column = first + i / kRows * 8 + lane / 4;
        const unsigned pixel = TopOf(column, 1, kTileColumns) + i % kRows * kTileColumns;
        const auto result =
            ResultsOf<2>(typename Middle::Epilogue(), middle_, 0, Exists(channel) ? channel : 0,
                         [&](int j) { return sums[i % kRows][i / kRows * 2 + j]; });
        if (kStripColumns % 16 == 0 || column < kStripColumns) {
          result.StoreShared(Filtered() + pixel * Projection::kPitch +
                             (place + lane % 4 * 2) * kSize);
        }
        if (Config::kStatisticsRows > 0 && column < kStripColumns && OutputPixel(pixel) >= 0) {
          totals[0] += result[0], totals[1] += result[1], totals[2] += 1;
        }
      }
      if constexpr (Config::kStatisticsRows > 0) LeaveMeans(totals, first / 16, channel);
    });
  }

  __device__ void LeaveMeans(float (&totals)[3], int band, int channel) const {
#pragma unroll
    for (int i = 0; i < 9; ++i) totals[i % 3] += __shfl_xor_sync(~0U, totals[i % 3], 4 << i / 3);
    if (threadIdx.x % 32 >= 4 || !Exists(channel)) return;
    Moments* const parts =
        static_cast<Moments*>(last_.workspace) + (tile_ * kStripBands + band) * kMiddle + channel;
#pragma unroll
    for (int i = 0; i < 2; ++i) parts[i] = Moments::About(0, totals[2], totals[i], 0);
  }

  __device__ void StoreFiltered(int chunk) const {
    using Vector = Pack<typename Middle::Input, 8>;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < kTilePixels * kChunk / 8; i += kThreads) {
      const unsigned pixel = i / (kChunk / 8), place = i % (kChunk / 8) * 8;
      if (OutputPixel(pixel) < 0 || !Exists(ChannelOf(chunk) + place)) continue;
      StoreAt(last_[Role::kY],
              static_cast<long long>(OutputPixel(pixel)) * kMiddle + ChannelOf(chunk) + place,
              Vector::InShared(Filtered() + pixel * Projection::kPitch + place * kSize));
    }
  }

  __device__ static int ProjectBand() {
    return threadIdx.x / 32 / Config::kProjectAcross * Projection::kBands;
  }
  __device__ static int ProjectSet() {
    return threadIdx.x / 32 % Config::kProjectAcross * Config::kProjectSets;
  }

  __device__ void Project(int chunk, typename ProjectLoop::Sums& sums) const {
    if (ProjectBand() * 16 >= kTilePixels) return;
    ProjectLoop::Run(Projection(Filtered(), ProjectBand(), ProjectWeights(chunk), ProjectSet()),
                     sums);
  }

  __device__ void FinishProjection(const typename ProjectLoop::Sums& sums) const {
    constexpr int kSets = Config::kProjectSets;
    const auto for_each = [&](const auto& body) {
#pragma unroll
      for (int row = 0; row < 2 * Projection::kBands; ++row) {
        const long long pixel = OutputPixel(ProjectBand() * 16 + row * 8 + threadIdx.x % 32 / 4);
#pragma unroll
        for (int set = 0; set < kSets; ++set) {
          const int channel = (ProjectSet() + set) * 32 + threadIdx.x % 4 * 8;
          if (pixel >= 0 && channel < Config::kFilters)
            body(row * kSets + set, pixel * Config::kFilters + channel, channel);
        }
      }
    };
    Finish<2 * Projection::kBands * kSets, 8>(
        typename Config::Epilogue(), last_, for_each, [&](int vector, int i) {
          return Projection::Get(sums[vector / kSets / 2], vector / kSets % 2, vector % kSets, i);
        });
  }

  const Addresses &first_, &middle_, &last_;
  int first_channel_, tile_, left_, top_, image_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_SEPARABLE_CUH_
