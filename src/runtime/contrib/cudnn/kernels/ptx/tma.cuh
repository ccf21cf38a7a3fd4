#ifndef TVM_CUDNN_KERNELS_PTX_TMA_CUH_
#define TVM_CUDNN_KERNELS_PTX_TMA_CUH_

namespace tvm_cudnn::kernel {

/// A CUtensorMap.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

__device__ inline void PrefetchTensorMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

/// Lets TMA and WGMMA see what this thread has written to shared memory, or has waited for.
__device__ inline void FenceAsyncProxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Neighbouring bytes. Both addresses and the count are multiples of 16.
__device__ inline void TmaLoadBytes(unsigned target, const void* source, int bytes,
                                    unsigned barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(target),
      "l"(source), "r"(bytes), "r"(barrier)
      : "memory");
}

/// Pixels from (image, row, column) on, in the order of the map's bounding box, each moved by a
/// tap's offset.
__device__ inline void TmaLoadIm2col(unsigned target, const TensorMap& map, unsigned barrier,
                                     int channel, int column, int row, int image,
                                     unsigned short right, unsigned short down) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(channel), "r"(column), "r"(row), "r"(image), "h"(right),
      "h"(down)
      : "memory");
}

/// A box of a five-axis map, from a corner whose innermost axis comes first.
__device__ inline void TmaLoadBox(unsigned target, const TensorMap& map, unsigned barrier,
                                  const int (&at)[5]) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(target),
      "l"(&map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_TMA_CUH_
