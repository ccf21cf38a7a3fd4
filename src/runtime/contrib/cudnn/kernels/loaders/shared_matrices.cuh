#ifndef TVM_CUDNN_KERNELS_LOADERS_SHARED_MATRICES_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_SHARED_MATRICES_CUH_

#include "kernels/ptx/cp_async.cuh"
#include "kernels/ptx/memory.cuh"
#include "kernels/ptx/mma.cuh"

namespace tvm_cudnn::kernel {

/// A block starts to copy kRows rows of kBytes to shared memory, kPiece bytes at a time, where the
/// rows are kPitch apart. `offset_of(row, byte)` says where a piece lies
/// in `source`, or is negative for zeros.
template <int kThreads, int kRows, int kBytes, int kPiece, int kPitch, typename Offset>
__device__ void CopyRows(unsigned target, const void* source, const Offset& offset_of) {
  constexpr int kAcross = kBytes / kPiece;
#pragma unroll 4
  for (int first = 0; first < kRows * kAcross; first += kThreads) {
    const unsigned piece = first + threadIdx.x;
    if (kRows * kAcross % kThreads != 0 && piece >= kRows * kAcross) break;
    const unsigned row = piece / kAcross, byte = piece % kAcross * kPiece;
    const auto offset = offset_of(row, byte);
    CpAsync<kPiece>(target + row * kPitch + byte,
                    static_cast<const char*>(source) + (offset < 0 ? 0 : offset),
                    offset < 0 ? 0 : kPiece);
  }
}

/// MmaLoop's operands: bands of 16 pixels and sets of 32 filters, which lie in shared memory as
/// rows of kBytes and 16 more. With an odd count of slots in a row, eight rows reach all the banks.
template <typename Type, int kBandCount, int kSets, int kBytes>
class SharedMatrices {
 public:
  using Input = Type;
  static constexpr int kPitch = kBytes + 16;
  static constexpr int kBands = kBandCount;
  static constexpr int kColumnTiles = kSets * 4;
  static constexpr int kTerms = kBytes / 2;
  static constexpr int kDepth = 1;
  static constexpr int kTilesAtOnce = 2;
  static constexpr int kUnroll = kBytes / 32 <= 6 ? kBytes / 32 : 4;

  /// The filter that a row must hold, for each lane to get the sums of eight neighbouring channels.
  __device__ static int FilterIn(unsigned row) {
    return row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
  }

  /// The `i`th of those sums in a lane's upper or lower row.
  template <typename Sum>
  __device__ static Sum Get(const Sum (&band)[kColumnTiles][4], int half, int set, int i) {
    return band[set * 4 + i / 2][half * 2 + i % 2];
  }

  __device__ SharedMatrices(unsigned pixels, int first_band, unsigned filters, int first_set)
      : pixels_(SharedPointer<char>(pixels) + (first_band * 16 + threadIdx.x % 16) * kPitch +
                threadIdx.x / 16 % 2 * 16),
        filters_(SharedPointer<char>(filters) +
                 (first_set * 32 + threadIdx.x / 16 % 2 * 8 + threadIdx.x % 8) * kPitch +
                 threadIdx.x / 8 % 2 * 16) {}

  __device__ void LoadA(int term, unsigned (&a)[kBands][1][4]) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      LdMatrix(a[band][0], pixels_ + band * 16 * kPitch + term * 2);
  }

  __device__ void LoadB(int term, int tile, unsigned (&b)[2][1][2]) const {
    LdMatrix(reinterpret_cast<unsigned(&)[4]>(b), filters_ + tile * 8 * kPitch + term * 2);
  }

 private:
  const char* pixels_;
  const char* filters_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_SHARED_MATRICES_CUH_
