#ifndef TVM_CUDNN_KERNELS_JIT_EPILOGUE_TYPE_H_
#define TVM_CUDNN_KERNELS_JIT_EPILOGUE_TYPE_H_

#include <string>

#include "problem/flat_epilogue.h"

namespace tvm_cudnn {

/// The FixedEpilogue that does these steps, as source.
std::string EpilogueType(const FlatEpilogue& epilogue);

/// Of the nearest float32, which is how a Config holds one.
uint32_t FloatBits(double value);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_EPILOGUE_TYPE_H_
