#ifndef TVM_CUDNN_KERNELS_LOADERS_SLOT_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_SLOT_CUH_

#include "kernels/common/pack.cuh"

namespace tvm_cudnn::kernel {

/// 16 bytes of terms as the tensor cores take them, gathered from pieces of kTerms terms. A piece
/// of one term may hold it for kPixels neighbouring pixels. What is not loaded is zero.
template <typename Type, int kTerms, int kPixels = 1>
struct SlotPieces {
  using Piece = Pack<Type, kTerms * kPixels>;
  static constexpr int kCount = 16 / sizeof(typename Type::Bits) / kTerms;
  static constexpr int kRegisters = kCount * Piece::kWords;

  __device__ uint4 Join(int pixel = 0) const {
    return {Word(0, pixel), Word(1, pixel), Word(2, pixel), Word(3, pixel)};
  }

  __device__ unsigned Word(int i, int pixel) const {
    if constexpr (kCount == 16) {
      const Piece* four = pieces + 4 * i;
      return __byte_perm(__byte_perm(four[0].words[0], four[1].words[0], 0x40),
                         __byte_perm(four[2].words[0], four[3].words[0], 0x40), 0x5410);
    } else if constexpr (kCount == 8) {
      return __byte_perm(pieces[2 * i].words[0], pieces[2 * i + 1].words[0],
                         pixel == 0 ? 0x5410 : 0x7632);
    } else {
      const unsigned word = pieces[i / Piece::kWords].words[i % Piece::kWords];
      return sizeof(typename Type::Bits) == 4 ? RoundToTf32(word) : word;
    }
  }

  Piece pieces[kCount];
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_SLOT_CUH_
