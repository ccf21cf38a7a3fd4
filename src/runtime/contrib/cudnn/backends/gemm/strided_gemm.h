#ifndef TVM_CUDNN_BACKENDS_GEMM_STRIDED_GEMM_H_
#define TVM_CUDNN_BACKENDS_GEMM_STRIDED_GEMM_H_

#include "backends/gemm/library.h"
#include "plan/backend.h"
#include "problem/batched_product.h"

namespace tvm_cudnn {

/// y = alpha a b for `count` matrices along the first batch axis, summed in float32, by the
/// algorithm that cuBLASLt's heuristic puts first.
class StridedGemm {
 public:
  struct Library {
    SharedHandle handle;
    bool tensor_ops;
    int64_t workspace_limit;
  };

  StridedGemm(const Library& library, int64_t count, const Matrices& a, const Matrices& b,
              const Matrices& y);

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspaceSize); }

  void Run(float alpha, const void* a, const void* b, void* y, void* workspace,
           Stream stream) const;

 private:
  SharedHandle handle_;
  bool is_transposed_;  // cuBLASLt writes columns, so a y of rows is computed as b' a'.
  Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  std::array<MatrixLayout, 3> layouts_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_GEMM_STRIDED_GEMM_H_
