// Hopper's barriers, tensor copies and warpgroup products. Shared memory is named by 32-bit
// address.

/// A CUtensorMap.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

__device__ void InitBarrier(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ void Arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ void ArriveExpecting(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Returns once the barrier has completed a phase of this parity.
__device__ void Await(unsigned barrier, unsigned parity) {
  asm volatile(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// Pixels from (image, row, column) on, in the order of the map's bounding box, each moved by a
/// tap's offset.
__device__ void CopyPixels(unsigned target, const TensorMap& map, unsigned barrier, int channel,
                           int column, int row, int image, unsigned short right,
                           unsigned short down) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(channel), "r"(column), "r"(row), "r"(image), "h"(right),
      "h"(down)
      : "memory");
}

/// A box of a five-axis map, which starts at zero on the three middle axes.
__device__ void CopyBox(unsigned target, const TensorMap& map, unsigned barrier, int inner,
                        int outer) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %5, %5, %5, %4}], [%2];" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(inner), "r"(outer), "r"(0)
      : "memory");
}

/// Rows of 128 bytes, swizzled as the copies leave them. The swizzle follows the address alone, so
/// a matrix may start at any row.
__device__ unsigned long long MatrixAt(unsigned address) {
  constexpr unsigned long long kSwizzledRows = 1ull << 62 | (1024ull >> 4) << 32 | 1 << 16;
  return kSwizzledRows | address >> 4;
}

__device__ void BeginProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ void CommitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kStillPending>
__device__ void AwaitProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillPending) : "memory");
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
#define TVM_CUDNN_DEFINE_PRODUCTS(Type, name)                                                   \
  __device__ void Product(Type, float(&sums)[32], unsigned long long a, unsigned long long b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." name "." name                    \
                 " {" TVM_CUDNN_FIRST_32 "}, %32, %33, 1, 1, 1, 0, 0;"                          \
                 : TVM_CUDNN_16(0), TVM_CUDNN_16(16)                                            \
                 : "l"(a), "l"(b));                                                             \
  }                                                                                             \
  __device__ void Product(Type, float(&sums)[64], unsigned long long a, unsigned long long b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." name "." name                   \
                 " {" TVM_CUDNN_FIRST_32 ", " TVM_CUDNN_NEXT_32 "}, %64, %65, 1, 1, 1, 0, 0;"   \
                 : TVM_CUDNN_16(0), TVM_CUDNN_16(16), TVM_CUDNN_16(32), TVM_CUDNN_16(48)        \
                 : "l"(a), "l"(b));                                                             \
  }

TVM_CUDNN_DEFINE_PRODUCTS(Float16, "f16")
TVM_CUDNN_DEFINE_PRODUCTS(BFloat16, "bf16")
