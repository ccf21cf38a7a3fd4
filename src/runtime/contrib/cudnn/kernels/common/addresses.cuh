#ifndef TVM_CUDNN_KERNELS_COMMON_ADDRESSES_CUH_
#define TVM_CUDNN_KERNELS_COMMON_ADDRESSES_CUH_

#include "problem/anywhere.h"
#include "tvm_cudnn/role.h"

namespace tvm_cudnn::kernel {

/// The first parameter of a family's kernel. The host includes this file too.
struct Addresses {
  TVM_CUDNN_ANYWHERE void* operator[](Role role) const { return operands[static_cast<int>(role)]; }

  template <typename Type>
  TVM_CUDNN_ANYWHERE typename Type::Bits* Get(Role role) const {
    return static_cast<typename Type::Bits*>((*this)[role]);
  }

  void* operands[kRoleCount];
  void* packed;  // What the first launch makes of the filter.
  void* workspace;
  int gaps[kRoleCount];  // Between the pixels of an operand that is a slice, in elements.
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_COMMON_ADDRESSES_CUH_
