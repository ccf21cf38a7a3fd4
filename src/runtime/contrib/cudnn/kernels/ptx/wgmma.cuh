#ifndef TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_
#define TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_

#include "kernels/ptx/types.cuh"

namespace tvm_cudnn::kernel {

/// For rows of 128 bytes, swizzled as TMA leaves them. The swizzle follows the address alone, so
/// a matrix may start at any row.
__device__ inline unsigned long long MatrixDescriptor(unsigned address) {
  constexpr unsigned long long kSwizzledRows = 1ull << 62 | (1024ull >> 4) << 32 | 1 << 16;
  return kSwizzledRows | address >> 4;
}

__device__ inline void WgmmaFence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void WgmmaCommit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kStillPending>
__device__ inline void WgmmaWait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillPending) : "memory");
}

/// Keeps the compiler from reading a sum before WgmmaWait.
__device__ inline float AfterWait(float& sum) {
  asm volatile("" : "+f"(sum));
  return sum;
}

#define TVM_CUDNN_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define TVM_CUDNN_16(i) TVM_CUDNN_4(i), TVM_CUDNN_4(i + 4), TVM_CUDNN_4(i + 8), TVM_CUDNN_4(i + 12)
#define TVM_CUDNN_FIRST_32                                                 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TVM_CUDNN_NEXT_32                                                            \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

// sums += A B for 64 rows, 16 terms and 64 or 128 columns. Each warp has 16 of the rows, and holds
// each eight columns as Mma does.
#define TVM_CUDNN_DEFINE_WGMMA(Type, name)                                                    \
  __device__ inline void Wgmma(Type, float(&sums)[32], unsigned long long a,                  \
                               unsigned long long b) {                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." name "." name                  \
                 " {" TVM_CUDNN_FIRST_32 "}, %32, %33, 1, 1, 1, 0, 0;"                        \
                 : TVM_CUDNN_16(0), TVM_CUDNN_16(16)                                          \
                 : "l"(a), "l"(b));                                                           \
  }                                                                                           \
  __device__ inline void Wgmma(Type, float(&sums)[64], unsigned long long a,                  \
                               unsigned long long b) {                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." name "." name                 \
                 " {" TVM_CUDNN_FIRST_32 ", " TVM_CUDNN_NEXT_32 "}, %64, %65, 1, 1, 1, 0, 0;" \
                 : TVM_CUDNN_16(0), TVM_CUDNN_16(16), TVM_CUDNN_16(32), TVM_CUDNN_16(48)      \
                 : "l"(a), "l"(b));                                                           \
  }

TVM_CUDNN_DEFINE_WGMMA(Float16, "f16")
TVM_CUDNN_DEFINE_WGMMA(BFloat16, "bf16")

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_
