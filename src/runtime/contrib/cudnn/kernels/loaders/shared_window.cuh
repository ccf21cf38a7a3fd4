#ifndef TVM_CUDNN_KERNELS_LOADERS_SHARED_WINDOW_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_SHARED_WINDOW_CUH_

#include "kernels/common/pack.cuh"

namespace tvm_cudnn::kernel {

/// FmaLoop's loader and filter, for a depthwise layer whose padded patch and weights lie in shared
/// memory. A thread has two channels.
template <class Config, int kPatchColumns, int kPixelBytes>
class SharedWindow {
  using Input = typename Config::Input;
  using Bits = typename Input::Bits;

 public:
  using Row = Pack<Input, 2>[Config::kInputColumns];

  __device__ SharedWindow(unsigned corner, unsigned weights) : corner_(corner), weights_(weights) {}

  __device__ static bool Holds(int) { return true; }

  __device__ void Load(int i, Row& row) const {
#pragma unroll
    for (int j = 0; j < Config::kInputColumns; ++j) {
      const unsigned at = corner_ + (i * kPatchColumns + j) * kPixelBytes;
      row[j].words[0] =
          sizeof(Bits) == 1 ? *SharedPointer<unsigned short>(at) : *SharedPointer<unsigned>(at);
    }
  }

  __device__ void Get(int tap, int, float (&weights)[2]) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const unsigned bits = SharedPointer<Bits>(
          weights_)[i * Config::kTaps + (Config::kFlip ? Config::kTaps - 1 - tap : tap)];
      weights[i] = Widen(typename Input::Weight(), &bits, 0);
    }
  }

 private:
  unsigned corner_, weights_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_SHARED_WINDOW_CUH_
