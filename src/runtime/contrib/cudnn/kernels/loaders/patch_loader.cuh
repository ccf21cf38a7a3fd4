#ifndef TVM_CUDNN_KERNELS_LOADERS_PATCH_LOADER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_PATCH_LOADER_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/ptx/memory.cuh"

namespace tvm_cudnn::kernel {

/// Keeps a patch of the image in shared memory as it is, beside all the weights. There each row of
/// the filter covers one run of neighbouring elements, so MmaLoop's operand is read in place, in
/// words, and no channel is padded.
template <class Config>
struct PatchLoader : Config {
  using Config::kBands, Config::kChannels, Config::kColumns, Config::kCopies, Config::kFilters,
      Config::kPatchRows, Config::kPitch, Config::kSets, Config::kSpan, Config::kSteps,
      Config::kTaps, Config::kThreads;
  using typename Config::Depth, typename Config::Height, typename Config::Input,
      typename Config::Width;
  using Bits = typename Input::Bits;

  static constexpr int kPerWord = 4 / sizeof(Bits);
  static constexpr int kRunLength = Width::kTaps * kChannels;
  static constexpr int kRunOctets = CeilDiv(kRunLength, 4 * kPerWord);  // Of terms, for four lanes.
  static constexpr int kOctets = Depth::kTaps * Height::kTaps * kRunOctets;
  static constexpr int kPixelStep = Width::kStride * kChannels;
  // A pixel's run starts a multiple of this many elements into a word.
  static constexpr int kShift = kPerWord / kCopies;
  static constexpr int kLine = (kColumns - 1) * kPixelStep + kRunLength;
  static constexpr int kLines = Depth::kTaps * kPatchRows;
  static constexpr int kFilterSets = CeilDiv(kFilters, 32 * kSets) * kSets;  // Of 32 filters each.

  static constexpr int kTerms = kSteps * 16;
  static constexpr int kColumnTiles = kSets * 4;
  static constexpr int kDepth = 1;
  static constexpr int kTilesAtOnce = 4;
  static constexpr int kUnroll = kSteps;

  struct Shared {
    // For each octet of the sum, each lane's B operands for four tiles.
    uint4 weights[kFilterSets][kSteps * 2][32];
    // A pixel that starts within a word reads a shifted copy.
    alignas(4) Bits patch[kCopies][kLines][kPitch];
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  // Filter 8t + 2j + e of a set is column 2t + e of tile j, which leaves lane t with the sums of
  // eight neighbouring channels.
  __device__ static int SlotOf(int filter) {
    return filter / 32 * (kSteps * 256) + (filter % 32 / 8 * 2 + filter % 2) * 16 + filter % 8 / 2;
  }

  __device__ static void CopyWeights(const Bits* w, Shared& shared) {
    constexpr int kWarps = kThreads / 32;
    const int warp = threadIdx.x / 32;
#pragma unroll
    for (int first = 0; first < kSteps * 8; first += 32) {
      const int word = first + threadIdx.x % 32;
      if (word >= kSteps * 8) break;
      const Bits* sources[kPerWord];
      bool exists[kPerWord];
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        const int element = word % (kRunOctets * 4) * kPerWord + i;
        const int tap = word / (kRunOctets * 4) * Width::kTaps + element / kChannels;
        exists[i] = word < kOctets * 4 && element < kRunLength;
        sources[i] =
            Anchor(w + ((warp * kTaps + (Config::kFlip ? kTaps - 1 - tap : tap)) * kChannels +
                        element % kChannels));
      }
      unsigned* slots =
          reinterpret_cast<unsigned*>(&shared.weights[0][word / 4][word % 4]) + SlotOf(warp);
#pragma unroll 16
      for (int filter = 0; filter < kFilterSets * 32; filter += kWarps) {
        unsigned weights = 0;
#pragma unroll
        for (int i = 0; i < kPerWord; ++i) {
          const unsigned weight =
              filter < kFilters && exists[i] ? Read(sources[i] + filter * kTaps * kChannels) : 0;
          weights |= weight << 32 / kPerWord * i;
        }
        slots[SlotOf(filter)] = weights;
      }
    }
  }

  /// A thread's share of a patch, held in registers while the patch before it is still in use. The
  /// threads form rows of kSpan, which take the lines in turn.
  class Share {
   public:
    /// `tile` has the image, slice, row and column of its first output.
    template <class Tile>
    __device__ void Fetch(const Bits* x, const Tile& tile) {
      constexpr int kRowLength = Width::kSize * kChannels;
      const int front = Depth::Origin(tile.slice);
      const int top = Height::Origin(tile.row) + first_row_;
      const int left = Width::Origin(tile.column) * kChannels + first_element_;
      const Bits* corner = Anchor(x + tile.image * (Depth::kSize * Height::kSize * kRowLength) +
                                  ((front * Height::kSize + top) * kRowLength + left));
      ForEach([&](int plane, int row, int element, bool mine, unsigned& held) {
        const int depth = plane * Depth::kDilation;
        held = Config::kPadValue;
        if (mine & Depth::Holds(front + depth) & Height::Holds(top + row) &
            (unsigned(left + element) < kRowLength)) {
          held = Read(corner + ((depth * Height::kSize + row) * kRowLength + element));
        }
      });
    }

    __device__ void CopyTo(Shared& shared) {
      Bits* corner = &shared.patch[0][first_row_][first_element_];
      ForEach([&](int plane, int row, int element, bool mine, unsigned& held) {
        Bits* target = corner + (plane * kPatchRows + row) * kPitch + element;
#pragma unroll
        for (int copy = 0; copy < kCopies; ++copy) {
          if (mine) target[copy * (kLines * kPitch - kShift)] = held;
        }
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

  /// Where a pixel's first run starts in the patch, in words.
  __device__ static int StartOf(int pixel) {
    const int element = pixel % kColumns * kPixelStep;
    const int line = element % kPerWord / kShift * kLines + pixel / kColumns * Height::kStride;
    return line * (kPitch / kPerWord) + element / kPerWord;
  }

  /// For a warp's kBands bands from `first_pixel` on, and kSets sets of filters.
  __device__ PatchLoader(const Shared& shared, int first_pixel, int first_set)
      : shared_(shared), first_set_(first_set) {
    // The tile's width is a power of two, so the starts of a pixel's warp, band and lane add up.
    patch_ = reinterpret_cast<const unsigned*>(shared.patch) + StartOf(first_pixel + lane_ / 4) +
             lane_ % 4;
    // A zero weight is not enough to hide what follows a run, if that may be infinite or NaN.
    const int left_over = kRunLength - (kRunOctets - 1) * 8 - lane_ % 4 * 2;
    last_mask_ = left_over >= 2 ? ~0u : left_over == 1 ? 0xffff : 0;
  }

  __device__ void LoadA(int term, unsigned (&a)[kBands][1][4]) const {
#pragma unroll
    for (int half = 0; half < 2 && term / 8 + half < kOctets; ++half) {
      const int run = (term / 8 + half) / kRunOctets;
      const int octet = (term / 8 + half) % kRunOctets;
      const int line = run / Height::kTaps * kPatchRows + run % Height::kTaps * Height::kDilation;
      const unsigned mask = kPerWord == 4 || (octet + 1) * 8 <= kRunLength ? ~0u : last_mask_;
#pragma unroll
      for (int i = 0; i < kBands * 2; ++i) {
        a[i / 2][0][half * 2 + i % 2] =
            patch_[StartOf(i * 8) + line * (kPitch / kPerWord) + octet * 4] & mask;
      }
    }
  }

  __device__ void LoadB(int term, int tile, unsigned (&b)[4][1][2]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint4 four = shared_.weights[first_set_ + tile / 4][term / 8 + half][lane_];
      b[0][0][half] = four.x;
      b[1][0][half] = four.y;
      b[2][0][half] = four.z;
      b[3][0][half] = four.w;
    }
  }

 private:
  const Shared& shared_;
  const int first_set_;
  const int lane_ = threadIdx.x % 32;
  const unsigned* patch_;
  unsigned last_mask_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_PATCH_LOADER_CUH_
