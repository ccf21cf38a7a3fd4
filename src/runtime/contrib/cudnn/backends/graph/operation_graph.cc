#include "backends/graph/operation_graph.h"

#include "backends/cudnn_terms.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

// Stored plans that hold a compiled kernel depend on these.
int64_t IdOf(Role role) { return static_cast<int64_t>(role) + 1; }
constexpr int64_t kFirstVirtualId = 100;

struct ConvolutionNames {
  cudnnBackendDescriptorType_t kind;
  Descriptor::Attribute first, second, output, convolution, alpha, beta;
};

// For each pass.
constexpr std::array<ConvolutionNames, 3> kConvolutionNames = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

std::optional<cudnnPointwiseMode_t> ModeOf(const Step& step) {
  switch (step.kind) {
    case StepKind::kScale:
      return step.value ? std::nullopt : std::optional(CUDNN_POINTWISE_MUL);
    case StepKind::kBias:
    case StepKind::kResidual:
      return CUDNN_POINTWISE_ADD;
    case StepKind::kRelu:
    case StepKind::kRelu6:
    case StepKind::kLeakyRelu:
      return CUDNN_POINTWISE_RELU_FWD;
    case StepKind::kSigmoid:
      return CUDNN_POINTWISE_SIGMOID_FWD;
    case StepKind::kTanh:
      return CUDNN_POINTWISE_TANH_FWD;
    case StepKind::kSilu:
      return CUDNN_POINTWISE_SWISH_FWD;
    case StepKind::kGelu:
      return CUDNN_POINTWISE_GELU_FWD;
    case StepKind::kGeluTanh:
      return CUDNN_POINTWISE_GELU_APPROX_TANH_FWD;
    case StepKind::kElu:
      return CUDNN_POINTWISE_ELU_FWD;
    default:
      return std::nullopt;
  }
}

// cuDNN's precompiled fused engines match only a graph that adds the residual before the bias.
std::vector<Step> InCudnnOrder(std::vector<Step> steps) {
  if (steps.size() >= 2 && steps[0].kind == StepKind::kBias &&
      steps[1].kind == StepKind::kResidual) {
    std::swap(steps[0], steps[1]);
  }
  return steps;
}

}  // namespace

std::optional<std::string> OperationGraph::Refusal(const Problem& problem) {
  if (auto refusal = CudnnRefusal(problem)) return refusal;
  const bool exceeds_float32 =
      problem.dtype == DType::kFloat64 || problem.out_dtype == DType::kInt32;
  if (exceeds_float32 && !problem.epilogue.empty()) {
    return "its epilogues have only float32's precision";
  }
  if (problem.out_dtype == DType::kInt32 &&
      SumLength(problem) > (1 << 24) / LargestProduct(problem.dtype)) {
    return "its int32 results pass through float32, which these sums could exceed";
  }
  if (problem.dtype == DType::kFloat64 && problem.out_dtype != problem.dtype) {
    return "it needs float64 throughout";
  }
  for (const Step& step : problem.epilogue) {
    if (!ModeOf(step)) return "it cannot fuse " + EpilogueText({step});
  }
  return std::nullopt;
}

OperationGraph::OperationGraph(const Problem& problem, cudnnHandle_t handle)
    : problem_(WithRankAtLeast(problem, 2)) {
  const std::vector<Step> steps = InCudnnOrder(problem.epilogue);
  // cuDNN 9.19 accepts a convolution straight into int32, and then stores int8 values there.
  const bool copies = problem.out_dtype == DType::kInt32;
  const Descriptor* value = &AddResult(steps.empty() && !copies);
  AddConvolution(*value);
  if (copies) {
    AddPointwise(Pointwise(CUDNN_POINTWISE_IDENTITY, DType::kInt32), *value, AddResult(true),
                 std::nullopt);
  }
  for (const Step& step : steps) {
    const Descriptor& result = AddResult(&step == &steps.back());
    AddStep(step, *value, result);
    value = &result;
  }
  graph_.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .Finalize("describing the graph");
}

const Descriptor& OperationGraph::AddTensor(const TensorDesc& tensor, int64_t id, bool is_virtual) {
  parts_.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, ToCudnn(tensor.dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.dims)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kFullAlignment)
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .Finalize("describing a tensor");
  return parts_.back();
}

const Descriptor& OperationGraph::AddOperand(Role role) {
  return AddTensor(Describe(problem_, role), IdOf(role), false);
}

const Descriptor& OperationGraph::AddResult(bool is_last) {
  if (is_last) return AddOperand(OutputOf(problem_));
  TensorDesc between = Describe(problem_, OutputOf(problem_));
  between.dtype = operations_.empty() ? DefaultAccumulator(problem_.dtype) : DType::kFloat32;
  return AddTensor(between, kFirstVirtualId + static_cast<int64_t>(operations_.size()), true);
}

void OperationGraph::AddConvolution(const Descriptor& result) {
  Descriptor& convolution = parts_.emplace_back(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, ToCudnn(problem_.accumulate))
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, ModeOf(problem_))
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(problem_.rank()))
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem_.pad_before)
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem_.pad_after)
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem_.dilation)
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem_.stride)
      .Finalize("describing the convolution");
  const ConvolutionNames& names = kConvolutionNames.at(static_cast<size_t>(problem_.pass));
  const auto [first, second] = InputsOf(problem_.pass);
  Descriptor& operation = operations_.emplace_back(names.kind);
  operation.Set(names.first, AddOperand(first))
      .Set(names.second, AddOperand(second))
      .Set(names.output, result)
      .Set(names.convolution, convolution);
  if (problem_.dtype == DType::kFloat64) {
    operation.Set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).Set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  operation.Finalize("describing the convolution");
}

void OperationGraph::AddStep(const Step& step, const Descriptor& input, const Descriptor& result) {
  Descriptor& pointwise = Pointwise(*ModeOf(step), DType::kFloat32);
  if (step.kind == StepKind::kRelu6) {
    pointwise.Set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, 6.0);
  } else if (step.kind == StepKind::kLeakyRelu) {
    pointwise.Set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, CUDNN_TYPE_DOUBLE, *step.value);
  } else if (step.kind == StepKind::kElu) {
    pointwise.Set(CUDNN_ATTR_POINTWISE_ELU_ALPHA, CUDNN_TYPE_DOUBLE, *step.value);
  }
  AddPointwise(pointwise, input, result, OperandOf(step));
}

Descriptor& OperationGraph::Pointwise(cudnnPointwiseMode_t mode, DType arithmetic) {
  return parts_.emplace_back(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, ToCudnn(arithmetic))
      .Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
}

void OperationGraph::AddPointwise(Descriptor& pointwise, const Descriptor& input,
                                  const Descriptor& result, std::optional<Role> operand) {
  pointwise.Finalize("describing the epilogue");
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, input)
      .Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  if (operand) operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, AddOperand(*operand));
  operation.Finalize("describing the epilogue");
  operations_.push_back(std::move(operation));
}

Descriptor PackOperands(const std::vector<Role>& roles, const Operands& operands, void* workspace) {
  std::array<int64_t, kRoleCount> ids{};
  std::array<void*, kRoleCount> pointers{};
  for (size_t i = 0; i < roles.size(); ++i) {
    ids[i] = IdOf(roles[i]);
    pointers[i] = operands[roles[i]];
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), roles.size())
      .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.data(),
           roles.size())
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .Finalize("describing the operands");
  return pack;
}

void ExecutePlan(cudnnHandle_t handle, const Descriptor& plan, const Descriptor& pack) {
  CheckStatus(cudnnBackendExecute(handle, plan.get(), pack.get()), "cudnnBackendExecute");
}

}  // namespace tvm_cudnn
