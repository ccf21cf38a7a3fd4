#ifndef TVM_CUDNN_KERNELS_LOADERS_PLANE_LOADER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_PLANE_LOADER_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/loaders/slot.cuh"
#include "kernels/ptx/mbarrier.cuh"
#include "kernels/ptx/tma.cuh"

namespace tvm_cudnn::kernel {

/// Brings the patch that a tile reads in one slice of the input into a stage of kChunkPlanes
/// planes. TMA does it if it can, and else threads, through their registers. cp.async would fetch
/// each sector once for each of its planes.
template <class Tiling>
class PlaneLoader : Tiling {
 public:
  using typename Tiling::Tile;

  __device__ PlaneLoader(const void* input, const Tile& tile, int slice)
      : input_(static_cast<const Bits*>(input) + tile.image * (Pixels() * kInputChannels) +
               (tile.set * Tiling::kSetInputs * ChannelStride() +
                slice * Rows::Inputs() * LineStride())),
        top_(Tiling::kPadValue == 0 || Tiling::Slices::HoldsInput(slice)
                 ? Rows::Origin(tile.row, tile.row_phase)
                 : Rows::Inputs()),
        left_(Columns::Origin(tile.column, tile.column_phase) - Tiling::kLead) {}

  /// One thread calls this, and TMA arrives at `full`. It keeps kBoxPlanes slots of a pixel
  /// together, swizzled.
  __device__ static void Load(const TensorMap& map, const Tile& tile, int slice, int chunk,
                              unsigned stage, unsigned full) {
    constexpr int kBoxPlanes = Tiling::kBoxPlanes;
    const int top = Rows::Origin(tile.row, tile.row_phase);
    const int left = Columns::Origin(tile.column, tile.column_phase);
    const int term = tile.set * Tiling::kSetInputs + chunk * kChunkPlanes * kSlotTerms;
    MbarrierExpectTx(full, kChunkPlanes * Tiling::kColumnStride * kPatchRows * Tiling::kPitch * 16);
#pragma unroll 1
    for (int plane = 0; plane < kChunkPlanes; plane += kBoxPlanes) {
#pragma unroll
      for (int phase = 0; phase < Tiling::kColumnStride; ++phase) {
#pragma unroll
        for (int column = 0; column < Tiling::kPitch; column += Tiling::kBoxColumns) {
          const int slot = plane * kPlaneSlots + (Tiling::Slot(0, phase) + column) * kBoxPlanes;
          TmaLoadBox(
              stage + slot * 16, map, full,
              {term + plane * kSlotTerms, left + phase * kColumnStep + column * Columns::kStride,
               top, slice, static_cast<int>(tile.image)});
        }
      }
    }
  }

  /// Each of kLoaders threads calls this, and arrives at `full` when its share is there.
  __device__ void Load(unsigned thread, int chunk, unsigned stage, unsigned full) const {
    Gather(thread, chunk * kChunkPlanes * kSlotTerms, stage);
    MbarrierArrive(full);
  }

 private:
  using Tiling::kChannelsLast, Tiling::kChunkPlanes, Tiling::kColumnStep, Tiling::kInputChannels,
      Tiling::kLoaders, Tiling::kPatchColumns, Tiling::kPatchRows, Tiling::kPlaneSlots,
      Tiling::kRowStep, Tiling::kSlotTerms;
  using typename Tiling::Bits, typename Tiling::Columns, typename Tiling::Rows;

  static constexpr int kPixelStride = kChannelsLast ? kInputChannels : 1;

  __device__ static int Pixels() {
    return Tiling::Slices::Inputs() * Rows::Inputs() * Columns::Inputs();
  }
  __device__ static int ChannelStride() { return kChannelsLast ? 1 : Pixels(); }
  __device__ static int LineStride() { return Columns::Inputs() * kPixelStride; }

  __device__ static bool HoldsTerm(int term) {
    return Tiling::kTerms == Tiling::kChunks * kChunkPlanes * kSlotTerms || term < Tiling::kTerms;
  }

  // An item is a slot, for one pixel or a pair. With folded taps it is all of a pixel's slots, so
  // that each term's tap is a constant.
  static constexpr bool kFolded = Tiling::kFoldedTaps > 1;
  static constexpr int kItemPixels = Tiling::kPaired ? 2 : 1;
  static constexpr int kItemPlanes = kFolded ? kChunkPlanes : 1;
  static constexpr int kItemsDeep = kChunkPlanes / kItemPlanes;
  static constexpr int kItemsAcross = kPatchColumns / kItemPixels;
  using Pieces = SlotPieces<typename Tiling::Input, Tiling::kPieceTerms, kItemPixels>;

  struct Item {
    __device__ void Fetch(const PlaneLoader& from, unsigned index, int first_term) {
      const int inner = Digit(index, kChannelsLast ? kItemsDeep : 1);
      across = Digit(index, kItemsAcross) * kItemPixels;
      const int plane = inner + Digit(index, kChannelsLast ? 1 : kItemsDeep);
      line = index < kPatchRows ? plane * kPlaneSlots + Tiling::Slot(index, 0) : -1;
      const int row = from.top_ + index * kRowStep;
      const int column = from.left_ + across * kColumnStep;
      const int term = kFolded ? 0 : first_term + plane * kSlotTerms;
      const Bits* source = Anchor(
          from.input_ + (row * LineStride() + column * kPixelStride + term * ChannelStride()));
      const bool inside = line >= 0 && Rows::HoldsInput(row);
#pragma unroll
      for (int i = 0; i < kItemPlanes * Pieces::kCount; ++i) {
        const int more = i * Tiling::kPieceTerms;
        const int right = kFolded ? more / Tiling::kSetInputs * Columns::kDilation : 0;
        const int channel = kFolded ? more % Tiling::kSetInputs : more;
        auto& piece = slots[i / Pieces::kCount].pieces[i % Pieces::kCount];
        if constexpr (Tiling::kPadValue != 0) piece.Fill(Tiling::kPadValue & 0xFF);
        if (inside && Columns::HoldsInput(column + right) && HoldsTerm(term + more)) {
          piece.Load(source + (right * kPixelStride + channel * ChannelStride()));
        }
      }
    }

    __device__ void Put(unsigned stage) const {
      if (line < 0) return;
#pragma unroll
      for (int i = 0; i < kItemPlanes * kItemPixels; ++i) {
        // Half of the lanes begin with a pair's second pixel, so eight lanes reach all the banks.
        const int pixel = (i + threadIdx.x / 4) % kItemPixels;
        const int slot = line + i / kItemPixels * kPlaneSlots + Tiling::Slot(0, across + pixel);
        SharedPointer<uint4>(stage)[slot] = slots[i / kItemPixels].Join(pixel);
      }
    }

    Pieces slots[kItemPlanes];
    int line, across;
  };

  // Memory is slow to answer, so a thread asks for as much at once as its registers hold.
  __device__ void Gather(unsigned thread, int first_term, unsigned stage) const {
    constexpr int kItems = kPatchRows * kItemsAcross * kItemsDeep;
    constexpr int kShare = CeilDiv(kItems, kLoaders);
    constexpr int kRoom = Tiling::kLoaderRegisters / (kItemPlanes * Pieces::kRegisters + 2);
    constexpr int kAtOnce = CeilDiv(kShare, CeilDiv(kShare, kRoom > 0 ? kRoom : 1));
#pragma unroll 1
    for (int first = thread; first < kItems; first += kAtOnce * kLoaders) {
      Item items[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) items[i].Fetch(*this, first + i * kLoaders, first_term);
#pragma unroll
      for (const Item& item : items) item.Put(stage);
    }
  }

  const Bits* input_;
  int top_, left_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_PLANE_LOADER_CUH_
