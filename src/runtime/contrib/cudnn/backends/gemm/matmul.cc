#include "backends/gemm/matmul.h"

#include <algorithm>

#include "plan/matrix_copies.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

// Planning judges the bias's alignment from its address, and never reads it.
constexpr uintptr_t kLeastAlignedBias = kFullAlignment;

// Additions in any order, and then at most one activation.
bool IsFusable(const std::vector<Step>& steps) {
  return std::all_of(steps.begin(), steps.end(), [&](const Step& step) {
    if (step.kind == StepKind::kBias || step.kind == StepKind::kResidual) return true;
    return &step == &steps.back() &&
           (step.kind == StepKind::kRelu || step.kind == StepKind::kGeluTanh);
  });
}

cublasLtEpilogue_t EpilogueOf(const Problem& problem) {
  const bool bias = HasStep(problem, StepKind::kBias);
  if (HasStep(problem, StepKind::kRelu)) {
    return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  }
  if (HasStep(problem, StepKind::kGeluTanh)) {
    return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

bool AllAre(const Dims& dims, int64_t value) {
  return std::all_of(dims.begin(), dims.end(), [&](int64_t each) { return each == value; });
}

}  // namespace

std::optional<std::string> Matmul::Refusal(const Problem& problem) {
  if (problem.pass == Pass::kBackwardFilter && problem.layout == Layout::kChannelsFirst) {
    return "it sums over the batch only with channels last";
  }
  if (problem.groups > 1 || !AllAre(problem.filter, 1) || !AllAre(problem.stride, 1) ||
      !AllAre(problem.pad_before, 0) || !AllAre(problem.pad_after, 0)) {
    return "it needs a 1x1 filter with no stride, padding or groups";
  }
  if (IsInteger(problem.dtype) || problem.dtype == DType::kFloat64) {
    return "it needs float32, float16, bfloat16 or FP8";
  }
  if (problem.dtype == DType::kFloat8) {
    if (problem.pass != Pass::kForward || problem.layout != Layout::kChannelsLast ||
        problem.out_dtype == problem.dtype) {
      return "it has FP8 only forward, channels last, and into a wider type";
    }
  } else if (problem.out_dtype != problem.dtype && problem.out_dtype != DType::kFloat32) {
    return "it needs the output in float32, or in the inputs' type";
  }
  for (const Role role : RolesOf(problem)) {
    const TensorDesc tensor = Describe(problem, role);
    if ((IsPerChannel(role) || role == Role::kResidual) && tensor.dtype != problem.out_dtype) {
      return "it needs the epilogue's operands in the output's type";
    }
    if (tensor.elements() > INT32_MAX) return "it takes less than 2^31 elements";
  }
  if (!IsFusable(problem.epilogue)) return "it cannot fuse this epilogue";
  if (problem.layout == Layout::kChannelsFirst && HasStep(problem, StepKind::kBias)) {
    return "it fuses a bias only with channels last";
  }
  return std::nullopt;
}

Matmul::Matmul(cublasLtHandle_t handle, const Problem& problem, bool tensor_ops)
    : handle_(handle),
      tensor_ops_(tensor_ops),
      output_(OutputOf(problem)),
      has_bias_(HasStep(problem, StepKind::kBias)),
      has_residual_(HasStep(problem, StepKind::kResidual)),
      epilogue_(EpilogueOf(problem)),
      compute_(ComputeType(problem.dtype, tensor_ops)),
      in_type_(ToCuda(problem.dtype)),
      out_type_(ToCuda(problem.out_dtype)) {
  if (HasStep(problem, StepKind::kGeluTanh) && out_type_ == CUDA_R_32F &&
      compute_ != CUBLAS_COMPUTE_32F_FAST_TF32) {
    throw RuntimeError("its GELU does not promise float32's precision");
  }
  const bool channels_last = problem.layout == Layout::kChannelsLast;
  const int64_t pixels = Product(problem.size);
  // Channels last, x and y have a column for each pixel of the batch. Channels first, they are a
  // batch of matrices with a column for each channel. w has a column for each filter.
  const auto matrix = [&](Role role) {
    const int64_t channels = role == Role::kY ? problem.k : problem.c;
    Extent extent = channels_last ? Extent{channels, problem.n * pixels} : Extent{pixels, channels};
    if (role == Role::kW) extent = {problem.c, problem.k};
    MatrixLayout layout =
        NewLayout(role == output_ ? out_type_ : in_type_, extent.rows, extent.columns, extent.rows);
    if (!channels_last) SetBatch(layout, problem.n, role == Role::kW ? 0 : extent.elements());
    return layout;
  };
  const Role data = InputsOf(problem.pass)[0];
  const bool forward = problem.pass == Pass::kForward;
  if (problem.pass == Pass::kBackwardFilter) {
    first_ = {Role::kX, false};
    second_ = {Role::kY, true};
  } else if (channels_last) {
    first_ = {Role::kW, forward};
    second_ = {data, false};
  } else {
    first_ = {data, false};
    second_ = {Role::kW, !forward};
  }
  a_ = matrix(first_.role);
  b_ = matrix(second_.role);
  d_ = matrix(output_);
}

void Matmul::DescribeOperation(cublasLtMatmulDescOpaque_t& operation, uintptr_t bias) const {
  CheckCublas(cublasLtMatmulDescInit(&operation, compute_, CUDA_R_32F), "cublasLtMatmulDescInit");
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    Set(cublasLtMatmulDescSetAttribute, &operation, attribute, value);
  };
  if (first_.transposed) set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{CUBLAS_OP_T});
  if (second_.transposed) set(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{CUBLAS_OP_T});
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<uint32_t>(epilogue_));
  if (has_bias_) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

std::vector<cublasLtMatmulAlgo_t> Matmul::Suggest(int most, int64_t workspace_limit) const {
  const Preference preference =
      NewPreference(workspace_limit, {kFullAlignment, kFullAlignment, kFullAlignment}, tensor_ops_);
  cublasLtMatmulDescOpaque_t operation{};
  DescribeOperation(operation, kLeastAlignedBias);
  std::vector<cublasLtMatmulHeuristicResult_t> results(most);
  int count = 0;
  CheckCublas(
      cublasLtMatmulAlgoGetHeuristic(handle_, &operation, a_.get(), b_.get(), d_.get(), d_.get(),
                                     preference.get(), most, results.data(), &count),
      "cuBLASLt's heuristic");
  results.resize(count);
  std::vector<cublasLtMatmulAlgo_t> algorithms;
  for (const auto& result : results) {
    if (result.state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(result.algo);
  }
  return algorithms;
}

cublasLtMatmulAlgo_t Matmul::NewAlgorithm(int number) const {
  cublasLtMatmulAlgo_t algorithm{};
  CheckCublas(cublasLtMatmulAlgoInit(handle_, compute_, CUDA_R_32F, in_type_, in_type_, out_type_,
                                     out_type_, number, &algorithm),
              "cublasLtMatmulAlgoInit");
  return algorithm;
}

size_t Matmul::Check(const cublasLtMatmulAlgo_t& algorithm) const {
  if (!tensor_ops_) {
    uint64_t flags = 0;
    size_t written = 0;
    CheckCublas(
        cublasLtMatmulAlgoCapGetAttribute(&algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS,
                                          &flags, sizeof(flags), &written),
        "cublasLtMatmulAlgoCapGetAttribute");
    if ((flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK) != 0) {
      throw RuntimeError("the algorithm uses tensor cores, but its id says tensor_ops=0");
    }
  }
  cublasLtMatmulDescOpaque_t operation{};
  DescribeOperation(operation, kLeastAlignedBias);
  cublasLtMatmulHeuristicResult_t result{};
  CheckCublas(cublasLtMatmulAlgoCheck(handle_, &operation, a_.get(), b_.get(), d_.get(), d_.get(),
                                      &algorithm, &result),
              "cublasLtMatmulAlgoCheck");
  return result.workspaceSize;
}

void Matmul::Run(const cublasLtMatmulAlgo_t& algorithm, const Operands& operands, void* workspace,
                 size_t workspace_bytes, Stream stream) const {
  cublasLtMatmulDescOpaque_t operation{};
  DescribeOperation(operation, reinterpret_cast<uintptr_t>(operands[Role::kBias]));
  const float alpha = 1;
  const float beta = has_residual_ ? 1 : 0;
  const void* const a = operands[first_.role];
  const void* const b = operands[second_.role];
  const void* const c = operands[has_residual_ ? Role::kResidual : output_];
  CheckCublas(cublasLtMatmul(handle_, &operation, &alpha, a, a_.get(), b, b_.get(), &beta, c,
                             d_.get(), operands[output_], d_.get(), &algorithm,
                             workspace_bytes > 0 ? workspace : nullptr, workspace_bytes,
                             static_cast<cudaStream_t>(stream)),
              "cublasLtMatmul");
}

}  // namespace tvm_cudnn
