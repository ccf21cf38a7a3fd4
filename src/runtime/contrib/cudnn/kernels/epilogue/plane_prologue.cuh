#ifndef TVM_CUDNN_KERNELS_EPILOGUE_PLANE_PROLOGUE_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_PLANE_PROLOGUE_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"

namespace tvm_cudnn::kernel {

/// A warpgroup applies the prologue to a stage that TMA has filled, in place. The padding keeps its
/// zeros. A thread stays in one plane of a box, so it loads that plane's operands once.
template <class Tiling>
class PlanePrologue : Tiling {
 public:
  __device__ static void Run(const Addresses& operands, const typename Tiling::Tile& tile,
                             int chunk, unsigned stage) {
    const unsigned thread = threadIdx.x % 128;
    const int top = Rows::Origin(tile.row, tile.row_phase);
    const int left = Columns::Origin(tile.column, tile.column_phase);
#pragma unroll 1
    for (int box = 0; box < Tiling::kChunkPlanes; box += kBoxPlanes) {
      const int term = (chunk * Tiling::kChunkPlanes + box + thread % kBoxPlanes) * kSlotTerms;
      if (term >= Tiling::kTerms) break;
      const int channel = tile.set * Tiling::kSetInputs + term +
                          (Tiling::kPerSample ? static_cast<int>(tile.image) * kInputChannels : 0);
      // The swizzle repeats every 64 slots, so it is the same in each turn.
      const unsigned first = stage / 16 + box * kPlaneSlots + thread;
      const unsigned own = (first ^ (first / 8 % kBoxPlanes)) * 16;
#pragma unroll(kTurns <= 2 * kAtOnce ? 2 : 1)
      for (int turn = 0; turn < kTurns; turn += kAtOnce) {
        Slot values[kAtOnce];
        bool holds[kAtOnce];
        int samples[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          unsigned place = ((turn + i) * 128 + thread) / kBoxPlanes;
          unsigned within = Digit(place, Tiling::kPhaseSlots);
          const int column =
              left + place * Tiling::kColumnStep + Digit(within, Tiling::kPitch) * Columns::kStride;
          holds[i] = place < Tiling::kColumnStride && within < Tiling::kPatchRows &&
                     Rows::HoldsInput(top + within * Tiling::kRowStep) &&
                     Columns::HoldsInput(column);
          samples[i] = 0;
          if constexpr (Tiling::kSamplePixels > 0)
            samples[i] = holds[i] ? unsigned(column) / Tiling::kSamplePixels : 0;
          if (holds[i]) values[i] = Slot::InShared(own + (turn + i) * 128 * 16);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const auto result = ResultsOf<kSlotTerms>(typename Tiling::Prologue(), operands, 0,
                                                    channel + samples[i] * kInputChannels,
                                                    [&](int j) { return values[i][j]; });
          if (holds[i]) result.StoreShared(own + (turn + i) * 128 * 16);
        }
      }
    }
  }

 private:
  using Tiling::kBoxPlanes, Tiling::kInputChannels, Tiling::kPlaneSlots, Tiling::kSlotTerms;
  using typename Tiling::Columns, typename Tiling::Rows;
  using Slot = Pack<typename Tiling::Input, kSlotTerms>;

  static constexpr int kTurns = CeilDiv(kPlaneSlots * kBoxPlanes, 128);
  static constexpr int kAtOnce = CeilDiv(kTurns, CeilDiv(kTurns, 4));
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_PLANE_PROLOGUE_CUH_
