#ifndef TVM_CUDNN_KERNELS_PTX_MMA_CUH_
#define TVM_CUDNN_KERNELS_PTX_MMA_CUH_

#include "kernels/ptx/memory.cuh"
#include "kernels/ptx/types.cuh"

namespace tvm_cudnn::kernel {

// mma.sync's m16n8k16. Lane 4g + t of a warp holds, as pairs of elements:
//   a[0], a[1]: columns 2t and 2t + 1 of A's rows g and g + 8; a[2], a[3]: the columns 8 further
//   b0: rows 2t and 2t + 1 of B's column g; b1: the rows 8 further
//   sums[0], sums[1]: columns 2t and 2t + 1 of row g; sums[2], sums[3]: those of row g + 8
// Each pair of A and B is a word, which holds one element with TF32, and four with 8 bits.
#define TVM_CUDNN_DEFINE_MMA(Type, r, shape, types)                                         \
  __device__ inline void Mma(Type, Type::Sum(&sums)[4], const unsigned(&a)[4], unsigned b0, \
                             unsigned b1) {                                                 \
    asm("mma.sync.aligned." shape ".row.col." types                                         \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                  \
        : r(sums[0]), r(sums[1]), r(sums[2]), r(sums[3])                                    \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                    \
  }

TVM_CUDNN_DEFINE_MMA(Float16, "+f", "m16n8k16", "f32.f16.f16.f32")
TVM_CUDNN_DEFINE_MMA(BFloat16, "+f", "m16n8k16", "f32.bf16.bf16.f32")
TVM_CUDNN_DEFINE_MMA(Float32, "+f", "m16n8k8", "f32.tf32.tf32.f32")
TVM_CUDNN_DEFINE_MMA(Int8, "+r", "m16n8k32", "s32.s8.s8.s32")
TVM_CUDNN_DEFINE_MMA(UInt8, "+r", "m16n8k32", "s32.u8.s8.s32")
#undef TVM_CUDNN_DEFINE_MMA

/// Four 8x8 matrices. Each lane gives the address of one of their rows.
template <bool kTransposed = false>
__device__ void LdMatrix(unsigned (&words)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(SharedAddress(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(SharedAddress(row)));
  }
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_MMA_CUH_
