#ifndef TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_
#define TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_

#include "kernels/ptx/types.cuh"

namespace tvm_cudnn::kernel {

/// A matrix in shared memory. In units of 16 bytes, its rows are `row` long, and each eight lie
/// `octet` after the eight before. Rows of one unit go on `plane` further. Longer ones are swizzled
/// as TMA leaves them, which follows the address alone, so a matrix may start at any row.
__device__ inline unsigned long long MatrixDescriptor(unsigned address, unsigned row = 8,
                                                      unsigned long long octet = 64,
                                                      unsigned plane = 1) {
  const unsigned long long swizzle = row == 8 ? 1 : row == 4 ? 2 : row == 2 ? 3 : 0;
  return swizzle << 62 | octet << 32 | (row == 1 ? plane : 1) << 16 | address >> 4;
}

/// The matrix that starts `units` times 16 bytes later. Nothing carries into the upper word.
__device__ inline unsigned long long Advanced(unsigned long long descriptor, unsigned units) {
  return descriptor >> 32 << 32 | (static_cast<unsigned>(descriptor) + units);
}

__device__ inline void WarpgroupSync(int warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(warpgroup + 1) : "memory");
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
__device__ inline int AfterWait(int& sum) {
  asm volatile("" : "+r"(sum));
  return sum;
}

// The registers of the first N columns' sums, and their operands, of the constraint r. PTX wants
// each written out.
#define TVM_CUDNN_SUMS(r, i) r(sums[i]), r(sums[i + 1]), r(sums[i + 2]), r(sums[i + 3])
#define TVM_CUDNN_NAMES_8 "%2, %3, %4, %5"
#define TVM_CUDNN_NAMES_16 TVM_CUDNN_NAMES_8 ", %6, %7, %8, %9"
#define TVM_CUDNN_NAMES_24 TVM_CUDNN_NAMES_16 ", %10, %11, %12, %13"
#define TVM_CUDNN_NAMES_32 TVM_CUDNN_NAMES_24 ", %14, %15, %16, %17"
#define TVM_CUDNN_NAMES_40 TVM_CUDNN_NAMES_32 ", %18, %19, %20, %21"
#define TVM_CUDNN_NAMES_48 TVM_CUDNN_NAMES_40 ", %22, %23, %24, %25"
#define TVM_CUDNN_NAMES_56 TVM_CUDNN_NAMES_48 ", %26, %27, %28, %29"
#define TVM_CUDNN_NAMES_64 TVM_CUDNN_NAMES_56 ", %30, %31, %32, %33"
#define TVM_CUDNN_NAMES_80 TVM_CUDNN_NAMES_64 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define TVM_CUDNN_NAMES_96 TVM_CUDNN_NAMES_80 ", %42, %43, %44, %45, %46, %47, %48, %49"
#define TVM_CUDNN_NAMES_112 TVM_CUDNN_NAMES_96 ", %50, %51, %52, %53, %54, %55, %56, %57"
#define TVM_CUDNN_NAMES_128 TVM_CUDNN_NAMES_112 ", %58, %59, %60, %61, %62, %63, %64, %65"
#define TVM_CUDNN_SUMS_8(r) TVM_CUDNN_SUMS(r, 0)
#define TVM_CUDNN_SUMS_16(r) TVM_CUDNN_SUMS_8(r), TVM_CUDNN_SUMS(r, 4)
#define TVM_CUDNN_SUMS_24(r) TVM_CUDNN_SUMS_16(r), TVM_CUDNN_SUMS(r, 8)
#define TVM_CUDNN_SUMS_32(r) TVM_CUDNN_SUMS_24(r), TVM_CUDNN_SUMS(r, 12)
#define TVM_CUDNN_SUMS_40(r) TVM_CUDNN_SUMS_32(r), TVM_CUDNN_SUMS(r, 16)
#define TVM_CUDNN_SUMS_48(r) TVM_CUDNN_SUMS_40(r), TVM_CUDNN_SUMS(r, 20)
#define TVM_CUDNN_SUMS_56(r) TVM_CUDNN_SUMS_48(r), TVM_CUDNN_SUMS(r, 24)
#define TVM_CUDNN_SUMS_64(r) TVM_CUDNN_SUMS_56(r), TVM_CUDNN_SUMS(r, 28)
#define TVM_CUDNN_SUMS_80(r) TVM_CUDNN_SUMS_64(r), TVM_CUDNN_SUMS(r, 32), TVM_CUDNN_SUMS(r, 36)
#define TVM_CUDNN_SUMS_96(r) TVM_CUDNN_SUMS_80(r), TVM_CUDNN_SUMS(r, 40), TVM_CUDNN_SUMS(r, 44)
#define TVM_CUDNN_SUMS_112(r) TVM_CUDNN_SUMS_96(r), TVM_CUDNN_SUMS(r, 48), TVM_CUDNN_SUMS(r, 52)
#define TVM_CUDNN_SUMS_128(r) TVM_CUDNN_SUMS_112(r), TVM_CUDNN_SUMS(r, 56), TVM_CUDNN_SUMS(r, 60)

#define TVM_CUDNN_WGMMA(n, r, types, rest)                                             \
  if constexpr (kCount * 2 == n) {                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" TVM_CUDNN_NAMES_##n \
                 "}, %0, %1, 1" rest ";"                                               \
                 : "+l"(a), "+l"(b), TVM_CUDNN_SUMS_##n(r));                           \
  }

// sums += A B for 64 rows and 32 bytes of terms. Each warp has 16 of the rows, and holds each eight
// columns as Mma does. Integers have no widths of 40 and 56.
#define TVM_CUDNN_DEFINE_WGMMA(Type, ...)                                     \
  template <int kCount>                                                       \
  __device__ void Wgmma(Type, Type::Sum(&sums)[kCount], unsigned long long a, \
                        unsigned long long b) {                               \
    static_assert(kCount <= 64 && kCount % (kCount > 32 ? 8 : 4) == 0);       \
    TVM_CUDNN_WGMMA(8, __VA_ARGS__)                                           \
    TVM_CUDNN_WGMMA(16, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(24, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(32, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(40, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(48, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(56, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(64, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(80, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(96, __VA_ARGS__)                                          \
    TVM_CUDNN_WGMMA(112, __VA_ARGS__)                                         \
    TVM_CUDNN_WGMMA(128, __VA_ARGS__)                                         \
  }

TVM_CUDNN_DEFINE_WGMMA(Float16, "+f", "k16.f32.f16.f16", ", 1, 1, 0, 0")
TVM_CUDNN_DEFINE_WGMMA(BFloat16, "+f", "k16.f32.bf16.bf16", ", 1, 1, 0, 0")
TVM_CUDNN_DEFINE_WGMMA(Float32, "+f", "k8.f32.tf32.tf32", ", 1, 1")

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_
