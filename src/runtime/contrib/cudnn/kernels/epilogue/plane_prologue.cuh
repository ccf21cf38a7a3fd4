#ifndef TVM_CUDNN_KERNELS_EPILOGUE_PLANE_PROLOGUE_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_PLANE_PROLOGUE_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"
#include "kernels/epilogue/pixel_norm.cuh"
#include "kernels/ptx/wgmma.cuh"
#include "problem/padding.h"

namespace tvm_cudnn::kernel {

/// A warpgroup applies the prologue to a stage that TMA has filled, in place. The padding keeps its
/// zeros, unless it repeats x or holds a zero point. A thread stays in one plane of a box, so it
/// loads that plane's operands once.
template <class Tiling>
class PlanePrologue : Tiling {
 public:
  /// `norms` is shared memory, with an element for each slot of a plane.
  __device__ PlanePrologue(const Addresses& operands, const typename Tiling::Tile& tile, int slice,
                           PixelNorm* norms)
      : operands_(operands),
        tile_(tile),
        norms_(norms),
        slice_(slice),
        top_(Rows::Origin(tile.row, tile.row_phase)),
        left_(Columns::Origin(tile.column, tile.column_phase)) {}

  /// From global memory, since a stage has only a chunk of each pixel.
  __device__ void FindNorms() const {
    constexpr int kLanes = Tiling::kNormLanes, kSlots = kInputChannels / kSlotTerms / kLanes;
    constexpr int kPixels = CeilDiv((Tiling::kPrologueRegisters - 48) / 4, kSlots);
    WarpgroupSync(0);
#pragma unroll 1
    for (int first = 0; first < kPlaneSlots; first += kPixels * 128 / kLanes) {
      Slot slots[kPixels][kSlots];
      const auto place = [&](int i) { return first + (i * 128 + thread_) / kLanes; };
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const Pixel pixel(*this, place(i));
        if (!pixel.has_values) continue;
        const auto* source = Address(pixel) + thread_ % kLanes * kSlotTerms;
#pragma unroll
        for (int j = 0; j < kSlots; ++j) slots[i][j].Load(source + j * kLanes * kSlotTerms);
      }
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const PixelNorm norm = PixelNorm::Of<Tiling, kLanes, 1>(slots[i]);
        if (thread_ % kLanes == 0 && place(i) < kPlaneSlots) norms_[place(i)] = norm;
      }
    }
    WarpgroupSync(0);
  }

  __device__ void Run(int chunk, unsigned stage) const {
    if (!kHasPrologue && Pixel(*this, 0).is_inside &&
        Rows::HoldsInput(top_ + (Tiling::kPatchRows - 1) * Tiling::kRowStep) &&
        Columns::HoldsInput(left_ + (Tiling::kPatchColumns - 1) * Tiling::kColumnStep)) {
      return;
    }
#pragma unroll 1
    for (int box = 0; box < Tiling::kChunkPlanes; box += kBoxPlanes) {
      const int term = (chunk * Tiling::kChunkPlanes + box + thread_ % kBoxPlanes) * kSlotTerms;
      if (term >= Tiling::kTerms) break;
      const int channel = tile_.set * Tiling::kSetInputs + term;
      const int operand =
          channel + (Tiling::kPerSample ? static_cast<int>(tile_.image) * kInputChannels : 0);
      // The swizzle repeats every 64 slots, so it is the same in each turn.
      const unsigned first = stage / 16 + box * kPlaneSlots + thread_;
      const unsigned own = (first ^ (first / 8 % kBoxPlanes)) * 16;
#pragma unroll(kTurns <= 2 * kAtOnce ? 2 : 1)
      for (int turn = 0; turn < kTurns; turn += kAtOnce) {
        Slot values[kAtOnce];
        PixelNorm norms[kAtOnce] = {};
        bool changes[kAtOnce];
        int samples[kAtOnce] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const unsigned place = ((turn + i) * 128 + thread_) / kBoxPlanes;
          const Pixel pixel(*this, place);
          changes[i] = pixel.has_values && (kHasPrologue || !pixel.is_inside);
          if constexpr (Tiling::kSamplePixels > 0)
            samples[i] = changes[i] ? unsigned(pixel.column) / Tiling::kSamplePixels : 0;
          if (kHasPrologue && pixel.is_inside)
            values[i] = Slot::InShared(own + (turn + i) * 128 * 16);
          if (kRepeats && changes[i] && !pixel.is_inside) values[i].Load(Address(pixel) + channel);
          if constexpr (Tiling::kPadValue != 0) values[i].Fill(Tiling::kPadValue & 0xFF);
          if (Tiling::kNormalizes && changes[i]) norms[i] = norms_[place];
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const unsigned target = own + (turn + i) * 128 * 16;
          if constexpr (kHasPrologue) {
            const auto result = ResultsOf<kSlotTerms>(
                typename Tiling::Prologue(), operands_, 0, operand + samples[i] * kInputChannels,
                [&](int j) { return norms[i].template Apply<Tiling>(values[i][j]); });
            if (changes[i]) result.StoreShared(target);
          } else if (changes[i]) {
            values[i].StoreShared(target);
          }
        }
      }
    }
  }

 private:
  using Tiling::kBoxPlanes, Tiling::kHasPrologue, Tiling::kInputChannels, Tiling::kPlaneSlots,
      Tiling::kSlotTerms;
  using typename Tiling::Columns, typename Tiling::Rows;
  using Slot = Pack<typename Tiling::Input, kSlotTerms>;

  static constexpr bool kRepeats = Tiling::kPadMode != 0;
  static constexpr int kTurns = CeilDiv(kPlaneSlots * kBoxPlanes, 128);
  static constexpr int kAtOnce = CeilDiv(kTurns, CeilDiv(kTurns, kHasPrologue ? 4 : 8));

  /// That of a plane's slot.
  struct Pixel {
    __device__ Pixel(const PlanePrologue& patch, unsigned place) {
      unsigned within = Digit(place, Tiling::kPhaseSlots);
      column = patch.left_ + place * Tiling::kColumnStep +
               Digit(within, Tiling::kPitch) * Columns::kStride;
      row = patch.top_ + within * Tiling::kRowStep;
      const bool exists = place < Tiling::kColumnStride && within < Tiling::kPatchRows;
      is_inside = exists && (Tiling::kPadValue == 0 || Tiling::Slices::HoldsInput(patch.slice_)) &&
                  Rows::HoldsInput(row) && Columns::HoldsInput(column);
      has_values = kRepeats || Tiling::kPadValue != 0 ? exists : is_inside;
    }

    int row, column;
    bool is_inside, has_values;
  };

  __device__ const typename Tiling::Bits* Address(const Pixel& pixel) const {
    constexpr PadMode kMode{Tiling::kPadMode};
    const long long index =
        (tile_.image * Tiling::Slices::Inputs() + slice_) * (Rows::Inputs() * Columns::Inputs()) +
        (Repeated(kMode, pixel.row, Rows::Inputs()) * Columns::Inputs() +
         Repeated(kMode, pixel.column, Columns::Inputs()));
    return operands_.template Get<typename Tiling::Input>(Tiling::kInput) +
           index * (kInputChannels + operands_.gaps[static_cast<int>(Tiling::kInput)]);
  }

  const Addresses& operands_;
  const typename Tiling::Tile& tile_;
  PixelNorm* norms_;
  int slice_, top_, left_;
  unsigned thread_ = threadIdx.x % 128;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_PLANE_PROLOGUE_CUH_
