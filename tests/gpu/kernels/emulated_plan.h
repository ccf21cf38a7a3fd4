#ifndef TVM_CUDNN_TESTS_GPU_KERNELS_EMULATED_PLAN_H_
#define TVM_CUDNN_TESTS_GPU_KERNELS_EMULATED_PLAN_H_

#include <memory>

#include "kernels/jit/program.h"

namespace tvm_cudnn {

/// A plan for host memory, which runs the program's own source. The host's compiler builds it.
std::unique_ptr<Plan> Emulated(const Problem& problem, const Program& program);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_GPU_KERNELS_EMULATED_PLAN_H_
