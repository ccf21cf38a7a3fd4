#ifndef TVM_CUDNN_TESTS_GPU_KERNELS_EMULATED_LAUNCH_H_
#define TVM_CUDNN_TESTS_GPU_KERNELS_EMULATED_LAUNCH_H_

#include <cstdint>

#include "kernels/common/addresses.cuh"

namespace tvm_cudnn {

/// What a test passes to the kernel that it has compiled with emulator.h.
struct EmulatedLaunch {
  struct Range {
    const char* begin;
    const char* end;
  };

  struct TensorMap {
    const char* data;
    int rank, element_bytes;
    int64_t dims[5], byte_strides[4], box[5], lower[3], upper[3], steps[4];
  };

  int64_t blocks, threads, shared_bytes;
  bool is_first;
  kernel::Addresses addresses[3];
  TensorMap maps[3];
  Range ranges[3 * kRoleCount];  // What it may read, the workspace first.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_GPU_KERNELS_EMULATED_LAUNCH_H_
