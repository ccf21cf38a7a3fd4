// WGMMA for the 8-bit types. It stands apart so that other kernels need not compile it.
#ifndef TVM_CUDNN_KERNELS_PTX_WGMMA_BYTES_CUH_
#define TVM_CUDNN_KERNELS_PTX_WGMMA_BYTES_CUH_

#include "kernels/ptx/wgmma.cuh"

namespace tvm_cudnn::kernel {

TVM_CUDNN_DEFINE_WGMMA(Int8, "+r", "k32.s32.s8.s8", "")
TVM_CUDNN_DEFINE_WGMMA(UInt8, "+r", "k32.s32.u8.s8", "")
TVM_CUDNN_DEFINE_WGMMA(Float8, "+f", "k32.f32.e4m3.e4m3", ", 1, 1")

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_PTX_WGMMA_BYTES_CUH_
