#ifndef TVM_CUDNN_ROLE_H_
#define TVM_CUDNN_ROLE_H_

// Kernels that compile at run time include this file, so it includes no other.
namespace tvm_cudnn {

/// The part that a tensor plays in the forward convolution. A gradient has its tensor's role.
/// Stored plans depend on these numbers, so a new role comes last.
enum class Role { kX, kW, kScale, kBias, kResidual, kY, kSlope, kInScale, kInBias, kStatistics };
inline constexpr decltype(sizeof(0)) kRoleCount = 10;

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_ROLE_H_
