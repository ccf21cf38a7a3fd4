// Up to three layers in one kernel: a pointwise one that expands, a depthwise one, and a pointwise
// one that projects. A block takes a tile of pixels through the wide channels, a chunk at a time.
//
//     patch of x ── Expand ──> expanded patch ── Slide ──> filtered tile ── Project ──> sums
//                   mma.sync   [ one chunk ]     FMA       [ one chunk ]    mma.sync    all chunks
#ifndef TVM_CUDNN_KERNELS_FAMILIES_CHAIN_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_CHAIN_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"
#include "kernels/epilogue/moments.cuh"
#include "kernels/loaders/shared_matrices.cuh"
#include "kernels/loaders/shared_window.cuh"
#include "kernels/mainloops/fma_loop.cuh"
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

/// The last member is the Config itself. Where a kind of member is missing, another stands in its
/// place, and is not used.
template <class Config>
class Chain {
 public:
  __device__ static void Run(const Addresses& last, const Addresses& first,
                             const Addresses& previous) {
    Chain(first, kProjects ? previous : last, last).RunTile();
  }
  __device__ static void Run(const Addresses& last, const Addresses& first) {
    Run(last, first, first);
  }
  __device__ static void Run(const Addresses& only) { Run(only, only, only); }

 private:
  static constexpr bool kExpands = Config::kExpands, kSlides = Config::kSlides,
                        kProjects = Config::kProjects;
  using First = typename Config::First;
  using Middle = typename Either<kProjects, typename Config::Previous, Config>::Type;
  using Wide = decltype(Middle::Epilogue::output_type());  // What the projection reads.

  static constexpr int kThreads = Config::kThreads, kWarps = kThreads / 32;
  static constexpr int kChunk = Config::kChunk, kChunks = Config::kBlockChunks;
  static constexpr int kMiddle = Middle::kFilters;
  static constexpr int kSize = sizeof(typename First::Input::Bits);
  static constexpr int kTileRows = Config::kTileRows, kTileColumns = Config::kTileColumns;
  static constexpr int kPatchColumns = Config::kPatchColumns;
  static constexpr int kPatchPixels = Config::kPatchRows * kPatchColumns;
  static constexpr int kPixelBytes = 32 * kSize;  // Of the expanded patch, which lies in sets.
  static constexpr int kSetBytes = (kPatchPixels | 1) * kPixelBytes;

  using Expansion =
      SharedMatrices<typename First::Input, Config::kExpandBands, 1, Config::kInputBytes>;
  using Projection = SharedMatrices<typename Config::Input, Config::kProjectBands,
                                    Config::kProjectSets, kChunk * kSize>;
  using ProjectLoop = MmaLoop<Projection>;

  struct Window : Middle {
    static constexpr int kRows = Config::kRows, kColumns = Config::kColumns, kVector = 2;
    static constexpr int kInputRows = Config::kInputRows, kInputColumns = Config::kInputColumns;
    static constexpr int kRowStep = 1, kColumnStep = 1, kUnrolled = true;
  };
  static constexpr int kWindowsAcross = kTileColumns / Window::kColumns;
  static constexpr int kWindows = kTileRows / Window::kRows * kWindowsAcross;

  // Without a depthwise member, all the pixels form one row.
  static constexpr int kWidth = kSlides ? Middle::Width::kOutputs : Config::kPixels;
  static constexpr int kHeight = kSlides ? Middle::Height::kOutputs : 1;
  static constexpr int kTilesAcross = CeilDiv(kWidth, kTileColumns),
                       kTilesDown = CeilDiv(kHeight, kTileRows);

  __device__ Chain(const Addresses& first, const Addresses& middle, const Addresses& last)
      : first_(first), middle_(middle), last_(last) {
    unsigned index = blockIdx.x;
    first_channel_ = Digit(index, CeilDiv(kMiddle, kChunk * kChunks)) * kChunk * kChunks;
    left_ = Digit(index, kTilesAcross) * kTileColumns;
    top_ = Digit(index, kTilesDown) * kTileRows;
    image_ = index;
  }

  // Shared memory, whose parts the host has laid out. Those that are copied have two buffers.
  __device__ static unsigned At(int offset, int bytes = 0, int chunk = 0) {
    return SharedAddress(SharedMemory<char>()) + offset + chunk % 2 * bytes;
  }
  __device__ static unsigned Patch() { return At(Config::kPatchAt); }
  __device__ static unsigned Expanded(int chunk) {
    return At(Config::kExpandedAt, kExpands ? 0 : Config::kExpandedBytes, chunk);
  }
  __device__ static unsigned Filtered() { return At(Config::kFilteredAt); }
  __device__ static unsigned ExpandWeights(int chunk) {
    return At(Config::kExpandWeightsAt, Config::kExpandWeightsBytes, chunk);
  }
  __device__ static unsigned WindowWeights(int chunk) {
    return At(Config::kWindowWeightsAt, Config::kWindowWeightsBytes, chunk);
  }
  __device__ static unsigned ProjectWeights(int chunk) {
    return At(Config::kProjectWeightsAt, Config::kProjectWeightsBytes, chunk);
  }

  __device__ int ChannelOf(int chunk) const { return first_channel_ + chunk * kChunk; }
  __device__ static bool Exists(int channel) {
    return kMiddle % (kChunk * kChunks) == 0 || channel < kMiddle;
  }

  /// Where a pixel of the patch lies in x, counted over the batch. Negative in the padding.
  __device__ int InputPixel(unsigned pixel) const {
    if constexpr (!kSlides) return OutputPixel(pixel);
    const int row = Middle::Height::Origin(top_) + pixel / kPatchColumns;
    const int column = Middle::Width::Origin(left_) + pixel % kPatchColumns;
    const bool inside =
        pixel < kPatchPixels && Middle::Height::Holds(row) && Middle::Width::Holds(column);
    return inside ? (image_ * Middle::Height::kSize + row) * Middle::Width::kSize + column : -1;
  }

  /// The same for a pixel of the tile in y.
  __device__ int OutputPixel(unsigned pixel) const {
    const int down = pixel / kTileColumns, across = pixel % kTileColumns;
    return down < kTileRows && Holds(down, across)
               ? (image_ * kHeight + top_ + down) * kWidth + left_ + across
               : -1;
  }

  __device__ bool Holds(int down, int across) const {
    return (kHeight % kTileRows == 0 || top_ + down < kHeight) &&
           (kWidth % kTileColumns == 0 || left_ + across < kWidth);
  }

  __device__ static SliceOffset OffsetOf(int pixel, int channels, int channel) {
    return {static_cast<long long>(pixel) * channels + channel, 0};
  }

  __device__ void RunTile() {
    PrefetchWeights<First, kThreads>(first_);
    if constexpr (kExpands && kSlides) PrefetchWeights<Middle, kThreads>(middle_);
    if constexpr (kProjects) PrefetchWeights<Config, kThreads>(last_);
    SyncGridDependency();
    if constexpr (kExpands) {
      CopyRows<kThreads, kPatchPixels, Config::kInputBytes, Config::kPiece>(
          Patch(), Expansion::kPitch, first_[Role::kX], [&](int pixel, int byte) {
            constexpr long long kBytes = First::kChannels * kSize;
            return byte < kBytes && InputPixel(pixel) >= 0 ? InputPixel(pixel) * kBytes + byte : -1;
          });
      CopyExpandWeights(0);
    }
    CopyAhead(0);
    PrefetchOperands();
    if constexpr (kExpands) Meet();

    typename ProjectLoop::Sums sums = {};
#pragma unroll 1
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if constexpr (kExpands) Expand(chunk);
      Meet();
      if (chunk + 1 < kChunks) CopyAhead(chunk + 1);
      if constexpr (kSlides) {
        Slide(chunk);
        if constexpr (kExpands || kProjects || Config::kStatisticsRows > 0) __syncthreads();
      }
      if constexpr (kProjects) Project(chunk, sums);
      if constexpr (Config::kStatisticsRows > 0) LeaveMoments(chunk);
      if constexpr (!kSlides) __syncthreads();
    }
    if constexpr (kProjects) FinishProjection(sums);
  }

  __device__ static void Meet() {
    CpAsyncWaitAll();
    __syncthreads();
  }

  __device__ void CopyExpandWeights(int chunk) const {
    CopyRows<kThreads, kChunk, Config::kInputBytes, Config::kPiece>(
        ExpandWeights(chunk), Expansion::kPitch, first_[Role::kW], [&](int row, int byte) {
          constexpr int kBytes = First::kChannels * kSize;
          const int filter = ChannelOf(chunk) + Expansion::FilterIn(row);
          return byte < kBytes && Exists(filter) ? filter * kBytes + byte : -1;
        });
  }

  /// Starts all that is needed from a chunk's first barrier to the next chunk's.
  __device__ void CopyAhead(int chunk) const {
    constexpr int kPiece = Config::kPiece;
    const int first = ChannelOf(chunk);
    if constexpr (kExpands) {
      if (chunk + 1 < kChunks) CopyExpandWeights(chunk + 1);
    } else {
#pragma unroll
      for (int set = 0; set < kChunk / 32; ++set) {
        CopyRows<kThreads, kPatchPixels, kPixelBytes, kPiece>(
            Expanded(chunk) + set * kSetBytes, kPixelBytes, first_[Role::kX],
            [&](int pixel, int byte) {
              const int channel = first + set * 32 + byte / kSize;
              return InputPixel(pixel) >= 0 && Exists(channel)
                         ? OffsetOf(InputPixel(pixel), kMiddle, channel).dense * kSize
                         : -1;
            });
      }
    }
    if constexpr (kSlides) {
      constexpr int kBytes = Middle::kTaps * kSize;
      CopyRows<kThreads, 1, kChunk * kBytes, kPiece>(
          WindowWeights(chunk), 0, middle_[Role::kW], [&](int, int byte) {
            return Exists(first + byte / kBytes) ? first * kBytes + byte : -1;
          });
    } else {
      // The expansion's residual, for the chunk after.
#pragma unroll 1
      for (int i = threadIdx.x; i < kTileColumns * kChunk / 32; i += kThreads) {
        const int pixel = OutputPixel(i / (kChunk / 32)), channel = first + i % (kChunk / 32) * 32;
        if (pixel < 0) continue;
        if (chunk == 0) First::Epilogue::Prefetch(first_, OffsetOf(pixel, kMiddle, channel));
        if (channel + kChunk < kMiddle)
          First::Epilogue::Prefetch(first_, OffsetOf(pixel, kMiddle, channel + kChunk));
      }
    }
    if constexpr (kProjects) {
      CopyRows<kThreads, CeilDiv(Config::kFilters, 32) * 32, kChunk * kSize, kPiece>(
          ProjectWeights(chunk), Projection::kPitch, last_[Role::kW], [&](int row, int byte) {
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
    if constexpr (kExpands && kSlides) Middle::Epilogue::ForEachLine(middle_, channel, prefetch);
  }

  template <int kCount, typename Type>
  __device__ static void Put(unsigned address, const Pack<Type, kCount>& pack, bool keep,
                             unsigned otherwise = 0) {
    const auto word = [&](int i) { return keep ? pack.words[i] : otherwise; };
    if constexpr (kCount * kSize == 16) {
      *SharedPointer<uint4>(address) = {word(0), word(1), word(2), word(3)};
    } else if constexpr (kCount * kSize == 8) {
      *SharedPointer<uint2>(address) = {word(0), word(1)};
    } else if constexpr (kCount * kSize == 4) {
      *SharedPointer<unsigned>(address) = word(0);
    } else {
      *SharedPointer<unsigned short>(address) = word(0);
    }
  }

  __device__ void Expand(int chunk) const {
    constexpr int kBands = Expansion::kBands, kSets = kChunk / 32;
    constexpr int kTasks = CeilDiv(kPatchPixels, 16 * kBands) * kSets;
    using Result = Pack<decltype(First::Epilogue::output_type()), 8>;
#pragma unroll(kTasks <= 2 * kWarps ? 2 : 1)
    for (int turn = 0; turn < kTasks; turn += kWarps) {
      const unsigned task = turn + threadIdx.x / 32;
      if (kTasks % kWarps != 0 && task >= kTasks) break;
      const int set = task % kSets, band = task / kSets * kBands;
      const int place = threadIdx.x % 4 * 8, channel = ChannelOf(chunk) + set * 32 + place;
      typename MmaLoop<Expansion>::Sums sums = {};
      MmaLoop<Expansion>::Run(Expansion(Patch(), band, ExpandWeights(chunk), set), sums);
      Result results[2 * kBands];
      const auto pixel_of = [&](int i) { return band * 16 + i * 8 + threadIdx.x % 32 / 4; };
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        const int pixel = InputPixel(pixel_of(i)), safe = Exists(channel) ? channel : 0;
        results[i] = ResultsOf<8>(typename First::Epilogue(), first_,
                                  OffsetOf(pixel < 0 ? 0 : pixel, kMiddle, safe).dense, safe,
                                  [&](int j) { return Expansion::Get(sums[i / 2], i % 2, 0, j); });
      }
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        const int pixel = InputPixel(pixel_of(i));
        if (kPatchPixels % (16 * kBands) != 0 && pixel_of(i) >= kPatchPixels) continue;
        if constexpr (kSlides) {
          Put(Expanded(chunk) + set * kSetBytes + pixel_of(i) * kPixelBytes + place * kSize,
              results[i], pixel >= 0, (Middle::kPadValue & 0xFF) * 0x01010101U);
        } else {
          Put(Filtered() + pixel_of(i) * Projection::kPitch + (set * 32 + place) * kSize,
              results[i], Exists(channel));
          if (First::kIsOutput && pixel >= 0 && Exists(channel)) {
            StoreAt(first_[Role::kY], OffsetOf(pixel, kMiddle, channel).dense, results[i]);
          }
        }
      }
    }
  }

  __device__ void Slide(int chunk) const {
    constexpr int kRows = Window::kRows, kColumns = Window::kColumns;
    using Source = SharedWindow<Window, kPatchColumns, kPixelBytes>;
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < kWindows * kChunk / 2; item += kThreads) {
      const unsigned place = item % (kChunk / 2) * 2, window = item / (kChunk / 2);
      const int top = window / kWindowsAcross * kRows, left = window % kWindowsAcross * kColumns;
      const int channel = ChannelOf(chunk) + place;
      const Source source(
          Expanded(chunk) + place / 32 * kSetBytes + place % 32 * kSize +
              (top * Middle::Height::kStride * kPatchColumns + left * Middle::Width::kStride) *
                  kPixelBytes,
          WindowWeights(chunk) + place * Middle::kTaps * kSize);
      typename FmaLoop<Window>::Sums sums = {};
      FmaLoop<Window>::Run(source, source, 0, sums);
      Pack<Wide, 2> results[kRows * kColumns];
#pragma unroll
      for (int i = 0; i < kRows * kColumns; ++i) {
        results[i] =
            ResultsOf<2>(typename Middle::Epilogue(), middle_, 0, Exists(channel) ? channel : 0,
                         [&](int j) { return sums[i / kColumns][i % kColumns][j]; });
      }
      RunningMoments<2, (Config::kStatisticsRows > 1)> moments;
      const long long corner =
          OffsetOf((image_ * kHeight + top_ + top) * kWidth + left_ + left, kMiddle, channel).dense;
#pragma unroll
      for (int i = 0; i < kRows * kColumns; ++i) {
        const int down = top + i / kColumns, across = left + i % kColumns;
        if constexpr (kProjects) {
          Put(Filtered() + (down * kTileColumns + across) * Projection::kPitch + place * kSize,
              results[i], Exists(channel));
        } else if (Exists(channel) && Holds(down, across)) {
          StoreAt(last_[Role::kY], corner + (i / kColumns * kWidth + i % kColumns) * kMiddle,
                  results[i]);
          if constexpr (Config::kStatisticsRows > 0) moments.Add(results[i]);
        }
      }
      if constexpr (Config::kStatisticsRows > 0) {
#pragma unroll
        for (int i = 0; i < 2; ++i)
          SharedPointer<Moments>(Filtered())[window * kChunk + place + i] = moments[i];
      }
    }
  }

  __device__ void LeaveMoments(int chunk) const {
    const int channel = ChannelOf(chunk) + threadIdx.x;
    if (threadIdx.x >= kChunk || !Exists(channel)) return;
    Moments all{};
#pragma unroll 4
    for (int i = 0; i < kWindows; ++i)
      all.Merge(SharedPointer<Moments>(Filtered())[i * kChunk + threadIdx.x]);
    const int part = (image_ * kTilesDown + top_ / kTileRows) * kTilesAcross + left_ / kTileColumns;
    static_cast<Moments*>(last_.workspace)[part * kMiddle + channel] = all;
  }

  __device__ static int ProjectBand() {
    return threadIdx.x / 32 / Config::kProjectAcross * Projection::kBands;
  }
  __device__ static int ProjectSet() {
    return threadIdx.x / 32 % Config::kProjectAcross * Config::kProjectSets;
  }
  __device__ static bool HasProjection() { return ProjectBand() * 16 < kTileRows * kTileColumns; }

  __device__ void Project(int chunk, typename ProjectLoop::Sums& sums) const {
    if (!HasProjection()) return;
    ProjectLoop::Run(Projection(Filtered(), ProjectBand(), ProjectWeights(chunk), ProjectSet()),
                     sums);
  }

  __device__ void FinishProjection(const typename ProjectLoop::Sums& sums) const {
    constexpr int kSets = Config::kProjectSets;
    const auto for_each = [&](const auto& body) {
#pragma unroll
      for (int row = 0; row < 2 * Projection::kBands; ++row) {
        const int pixel = OutputPixel(ProjectBand() * 16 + row * 8 + threadIdx.x % 32 / 4);
#pragma unroll
        for (int set = 0; set < kSets; ++set) {
          const int channel = (ProjectSet() + set) * 32 + threadIdx.x % 4 * 8;
          if (pixel >= 0 && channel < Config::kFilters) {
            body(row * kSets + set, OffsetOf(pixel, Config::kFilters, channel).dense, channel);
          }
        }
      }
    };
    Finish<2 * Projection::kBands * kSets, 8>(
        typename Config::Epilogue(), last_, for_each, [&](int vector, int i) {
          return Projection::Get(sums[vector / kSets / 2], vector / kSets % 2, vector % kSets, i);
        });
  }

  const Addresses &first_, &middle_, &last_;
  int first_channel_, left_, top_, image_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_CHAIN_CUH_
