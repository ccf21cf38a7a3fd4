#ifndef TVM_CUDNN_PAD_MODE_H_
#define TVM_CUDNN_PAD_MODE_H_

// Kernels that compile at run time include this file, so it includes no other.
namespace tvm_cudnn {

/// What lies in the padding of x: zeros, x mirrored about its edge, that edge, or x's other end.
enum class PadMode { kZeros, kReflect, kReplicate, kCircular };

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PAD_MODE_H_
