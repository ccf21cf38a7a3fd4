#include "backends/gemm/library.h"

namespace tvm_cudnn {

SharedHandle LazyHandle::Get() const {
  const std::lock_guard lock(mutex_);
  if (!handle_) {
    cublasLtHandle_t raw = nullptr;
    CheckCublas(cublasLtCreate(&raw), "cublasLtCreate");
    handle_.reset(raw, cublasLtDestroy);
  }
  return handle_;
}

cudaDataType_t ToCuda(DType dtype) {
  if (dtype == DType::kFloat32) return CUDA_R_32F;
  if (dtype == DType::kFloat8) return CUDA_R_8F_E4M3;
  return dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasComputeType_t ComputeType(DType input, bool tensor_ops) {
  return tensor_ops && input == DType::kFloat32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

MatrixLayout NewLayout(cudaDataType_t type, int64_t rows, int64_t columns, int64_t pitch) {
  cublasLtMatrixLayout_t raw = nullptr;
  CheckCublas(cublasLtMatrixLayoutCreate(&raw, type, rows, columns, pitch),
              "cublasLtMatrixLayoutCreate");
  return MatrixLayout(raw);
}

void SetBatch(const MatrixLayout& layout, int64_t count, int64_t stride) {
  Set(cublasLtMatrixLayoutSetAttribute, layout.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
      static_cast<int32_t>(count));
  Set(cublasLtMatrixLayoutSetAttribute, layout.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
      stride);
}

Preference NewPreference(int64_t workspace_limit, const std::array<int64_t, 3>& alignments,
                         bool tensor_ops) {
  cublasLtMatmulPreference_t raw = nullptr;
  CheckCublas(cublasLtMatmulPreferenceCreate(&raw), "cublasLtMatmulPreferenceCreate");
  Preference preference(raw);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    Set(cublasLtMatmulPreferenceSetAttribute, raw, attribute, value);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(workspace_limit));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, static_cast<uint32_t>(alignments[0]));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, static_cast<uint32_t>(alignments[1]));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, static_cast<uint32_t>(alignments[2]));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, static_cast<uint32_t>(alignments[2]));
  if (!tensor_ops) {
    set(CUBLASLT_MATMUL_PREF_IMPL_MASK, ~uint64_t{CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK});
  }
  return preference;
}

}  // namespace tvm_cudnn
