#ifndef TVM_CUDNN_BACKENDS_GEMM_MATMUL_H_
#define TVM_CUDNN_BACKENDS_GEMM_MATMUL_H_

#include <optional>
#include <string>
#include <vector>

#include "backends/gemm/library.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// A 1x1 convolution as cuBLASLt's D = activation(A B + C + bias), whose matrices are column-major.
class Matmul {
 public:
  static std::optional<std::string> Refusal(const Problem& problem);

  /// `handle` must outlive it.
  Matmul(cublasLtHandle_t handle, const Problem& problem, bool tensor_ops);

  /// The heuristic's algorithms, the most promising first.
  std::vector<cublasLtMatmulAlgo_t> Suggest(int most, int64_t workspace_limit) const;

  /// The algorithm of this number, with its default configuration.
  cublasLtMatmulAlgo_t NewAlgorithm(int number) const;

  /// The bytes of workspace that the algorithm needs. Throws if it cannot run this product.
  size_t Check(const cublasLtMatmulAlgo_t& algorithm) const;

  void Run(const cublasLtMatmulAlgo_t& algorithm, const Operands& operands, void* workspace,
           size_t workspace_bytes, Stream stream) const;

 private:
  struct Factor {
    Role role;
    bool transposed;
  };

  /// The descriptor holds the bias's address, so each call fills in one of its own, on the stack.
  void DescribeOperation(cublasLtMatmulDescOpaque_t& operation, uintptr_t bias) const;

  cublasLtHandle_t handle_;
  bool tensor_ops_;
  Factor first_{};
  Factor second_{};
  Role output_;
  bool has_bias_;
  bool has_residual_;
  cublasLtEpilogue_t epilogue_;
  cublasComputeType_t compute_;
  cudaDataType_t in_type_;
  cudaDataType_t out_type_;
  MatrixLayout a_;
  MatrixLayout b_;
  MatrixLayout d_;  // C's too.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_GEMM_MATMUL_H_
