#ifndef TVM_CUDNN_KERNELS_LOADERS_PIPELINE_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_PIPELINE_CUH_

#include "kernels/ptx/mbarrier.cuh"

namespace tvm_cudnn::kernel {

/// Stages of shared memory that kProducers threads fill and kConsumers free in turn. Each producer
/// and each consumer walks its own copy.
template <int kStages, int kStageBytes, int kConsumers, int kProducers = 1>
class Pipeline {
 public:
  static constexpr int kBytes = kStages * kStageBytes;
  static constexpr int kBarrierBytes = kStages * 16;

  __device__ Pipeline(unsigned buffers, unsigned barriers)
      : buffers_(buffers), barriers_(barriers) {}

  __device__ void Init() const {
    if (threadIdx.x >= kStages) return;
    MbarrierInit(barriers_ + threadIdx.x * 16, kProducers);
    MbarrierInit(barriers_ + threadIdx.x * 16 + 8, kConsumers);
  }

  __device__ unsigned buffer() const { return buffers_ + stage_ * kStageBytes; }
  __device__ unsigned full() const { return barriers_ + stage_ * 16; }
  __device__ unsigned empty() const { return full() + 8; }

  __device__ void ProducerWait() const { MbarrierWait(empty(), phase_ ^ 1); }

  /// For a stage that TMA fills.
  __device__ void ProducerAcquire() const {
    ProducerWait();
    MbarrierExpectTx(full(), kStageBytes);
  }

  __device__ void ConsumerWait(bool filled_once = false) const {
    MbarrierWait(full(), filled_once ? 0 : phase_);
  }

  __device__ void Advance() {
    if (++stage_ < kStages) return;
    stage_ = 0;
    phase_ ^= 1;
  }

 private:
  unsigned buffers_, barriers_;
  unsigned stage_ = 0, phase_ = 0;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_PIPELINE_CUH_
