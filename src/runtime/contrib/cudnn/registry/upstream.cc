// Adapters from the calling convention of TVM's own cuDNN runtime.
#include <algorithm>
#include <cstdio>

#include "problem/dtype.h"
#include "registry/cuda_part.h"
#include "registry/dispatch.h"
#include "registry/packed.h"
#include "registry/planners.h"
#include "settings/plan_id.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

using tvm::ffi::Any;

constexpr int64_t kChooseAtRunTime = -1;
constexpr std::array<int64_t, 3> kAlgoCounts = {8, 6, 7};  // For each pass.

// cudnnActivationMode_t.
enum Activation : int64_t { kSigmoid, kRelu, kTanh, kClippedRelu, kElu, kIdentity };

// It has no padding, so its bytes can serve as a fingerprint.
struct Convolution {
  int64_t rank = 0;
  int64_t mode = 1;
  int64_t format = 0;
  int64_t algo = kChooseAtRunTime;
  std::array<int64_t, 3> pad{};
  std::array<int64_t, 3> stride{};
  std::array<int64_t, 3> dilation{};
  int64_t fused = 0;
  int64_t activation = kIdentity;
  double coefficient = 0;
  int64_t accumulate = 0;
  int64_t groups = 1;
};

std::string EpilogueOf(const Convolution& conv) {
  if (conv.fused == 0) return "none";
  if (conv.activation == kSigmoid) return "bias+sigmoid";
  if (conv.activation == kRelu) return "bias+relu";
  if (conv.activation == kTanh) return "bias+tanh";
  if (conv.activation == kClippedRelu && conv.coefficient == 6) return "bias+relu6";
  if (conv.activation == kIdentity) return "bias";
  throw ValueError(
      Concat("act must be 0 (sigmoid), 1 (ReLU), 2 (tanh), 3 (clipped ReLU, with coef ",
             "6) or 5 (identity), not ", conv.activation));
}

KeyValues SpecOf(const Convolution& conv) {
  if (conv.mode != 0 && conv.mode != 1) {
    throw ValueError(Concat("mode must be 0 or 1, not ", conv.mode));
  }
  if (conv.format != 0 && conv.format != 1) {
    throw ValueError(Concat("format must be 0 (NCHW) or 1 (NHWC), not ", conv.format));
  }
  const auto axes = [&](const std::array<int64_t, 3>& values) {
    return Join(Dims(values.begin(), values.begin() + conv.rank), "x");
  };
  const std::string spatial = std::string("DHW").substr(3 - conv.rank);
  return {{"pad", axes(conv.pad)},
          {"stride", axes(conv.stride)},
          {"dilation", axes(conv.dilation)},
          {"groups", Concat(conv.groups)},
          {"layout", conv.format == 0 ? "NC" + spatial : "N" + spatial + "C"},
          {"epilogue", EpilogueOf(conv)},
          {"accumulate", std::string(Name(static_cast<DType>(conv.accumulate)))},
          {"flip", conv.mode == 0 ? "true" : "false"}};
}

// TVM's client names the input's type when its caller names no accumulator.
int64_t ReadAccumulator(Arguments& args) {
  const std::string_view text = args.Text("conv_dtype");
  const DType named = InContext("conv_dtype", [&] { return ParseDType(text); });
  return static_cast<int64_t>(named == DType::kFloat16 ? named : DefaultAccumulator(named));
}

class UpstreamOptions : public CallOptions {
 public:
  UpstreamOptions(Pass pass, const Convolution& conv) : CallOptions(pass), conv_(conv) {}

  std::string_view Fingerprint() const override {
    return {reinterpret_cast<const char*>(&conv_), sizeof(conv_)};
  }

  Problem Bind(TensorList tensors) const override {
    const int64_t count = kAlgoCounts.at(static_cast<size_t>(pass()));
    if (conv_.algo < kChooseAtRunTime || conv_.algo >= count) {
      throw ValueError(Concat("algo must be from -1 to ", count - 1, ", not ", conv_.algo));
    }
    if (tensors[0].ndim != conv_.rank + 2) {
      throw ValueError(
          Concat(TensorNames(pass())[0], " has ", tensors[0].ndim, " axes, not ", conv_.rank + 2));
    }
    return BindProblem(pass(), SpecOf(conv_), tensors);
  }

  std::optional<int> algo() const override {
    return conv_.algo == kChooseAtRunTime ? std::nullopt : std::optional<int>(conv_.algo);
  }

 private:
  const Convolution& conv_;
};

Any Convolve(Arguments& args, Pass pass, int rank, bool fused) {
  Convolution conv{rank, args.Integer("mode"), args.Integer("format"), args.Integer("algo")};
  for (int axis = 0; axis < rank; ++axis) conv.pad.at(axis) = args.Integer("pad");
  for (int axis = 0; axis < rank; ++axis) conv.stride.at(axis) = args.Integer("stride");
  for (int axis = 0; axis < rank; ++axis) conv.dilation.at(axis) = args.Integer("dilation");
  if (fused) {
    conv.fused = 1;
    conv.activation = args.Integer("act");
    conv.coefficient = args.Number("coef");
  }
  const auto [first, second, output] = TensorNames(pass);
  std::array<const DLTensor*, 4> tensors = {args.Tensor(first), args.Tensor(second)};
  size_t count = 2;
  if (fused) tensors.at(count++) = args.Tensor("bias");
  tensors.at(count++) = args.Tensor(output);
  conv.accumulate = ReadAccumulator(args);
  conv.groups = args.Integer("groups");
  args.Finish();
  Dispatch(UpstreamOptions(pass, conv), {tensors.data(), count}, CurrentStream(*tensors[0]));
  return {};
}

struct ShapeQuery {
  Problem problem;
  int32_t* y_shape;
};

ShapeQuery ReadShapeQuery(Arguments& args, Pass pass) {
  Convolution conv;
  conv.format = args.Integer("format");
  conv.rank = args.Integer("dims");
  if (conv.rank < 1 || conv.rank > 3) {
    throw ValueError(Concat("dims must be 1, 2 or 3, not ", conv.rank));
  }
  std::copy_n(args.Pointer("pad"), conv.rank, conv.pad.begin());
  std::copy_n(args.Pointer("stride"), conv.rank, conv.stride.begin());
  std::copy_n(args.Pointer("dilation"), conv.rank, conv.dilation.begin());
  Problem bare;
  bare.pass = pass;
  PerRole<int32_t*> shapes;
  for (const Role role : RolesOf(bare)) shapes[role] = args.Pointer(NameIn(pass, role) + "_shape");
  const std::string dtype(args.Text("data_dtype"));
  conv.accumulate = ReadAccumulator(args);
  conv.groups = args.Integer("groups");

  KeyValues values = SpecOf(conv);
  values["dtype"] = dtype;
  Problem problem = ReadFields(values, conv.rank);
  problem.pass = pass;
  const auto shape = [&](Role role) { return Dims(shapes[role], shapes[role] + conv.rank + 2); };
  BindShapes(shape(Role::kX), shape(Role::kW), values, problem);
  return {problem, shapes[Role::kY]};
}

Dims OutputShape(const Problem& problem) {
  return ToLayoutOrder(Describe(problem, Role::kY).dims, problem.layout);
}

Any FillOutputShape(Arguments& args) {
  const ShapeQuery query = ReadShapeQuery(args, Pass::kForward);
  args.Finish();
  const Dims shape = OutputShape(query.problem);
  std::copy(shape.begin(), shape.end(), query.y_shape);
  return {};
}

// The classic backend lists what cudnnFind timed successfully, and the best of that is verified.
Any FindAlgo(Arguments& args, Pass pass, bool takes_verbose) {
  const ShapeQuery query = ReadShapeQuery(args, pass);
  const bool verbose = takes_verbose && args.Integer("verbose") != 0;
  args.Finish();
  const Dims shape = OutputShape(query.problem);
  if (!std::equal(shape.begin(), shape.end(), query.y_shape)) {
    throw ValueError(Concat(NameIn(pass, Role::kY), "_shape must be (", Join(shape, ", "), ")"));
  }
  if (WhyNoCuda() || HasEmptyInput(query.problem)) return kChooseAtRunTime;
  const ScopedSettings classic_only(
      {{"backends", "classic"}, {"rewrites", "false"}, {"plan", "none"}});
  try {
    const Report report = Explain(query.problem, {kDLCUDA, LoadCudaPart().current_device()});
    if (verbose) std::fprintf(stderr, "%s\n", report.ToString().c_str());
    const PlanId id = PlanId::Parse(report.chosen()->id);
    return id.rewrites.empty() ? ParseInteger(id.engine) : kChooseAtRunTime;
  } catch (const DeviceFault&) {
    throw;
  } catch (const RuntimeError& error) {
    if (verbose) std::fprintf(stderr, "%s\n", error.what());
    return kChooseAtRunTime;  // Another backend may have a plan.
  }
}

Any RunSoftmax(Arguments& args, bool log) {
  const DLTensor& x = *args.Tensor("x");
  const DLTensor& y = *args.Tensor("y");
  const int64_t axis = args.Integer("axis");
  args.Finish();
  const Softmax softmax = Softmax::Bind(x, y, axis, log);
  if (softmax.rows == 0) return {};
  PlannerFor(x.device).device().ApplySoftmax(softmax, static_cast<char*>(x.data) + x.byte_offset,
                                             static_cast<char*>(y.data) + y.byte_offset,
                                             CurrentStream(x));
  return {};
}

Any Exists(Arguments& args) {
  args.Finish();
  return !WhyNoCuda();
}

}  // namespace

std::vector<PackedFunction> UpstreamFunctions() {
  std::vector<PackedFunction> functions;
  const auto add = [&](const std::string& name, auto body, auto... options) {
    functions.push_back(
        {"tvm.contrib.cudnn." + name, [=](Arguments& args) { return body(args, options...); }});
  };
  for (const Pass pass : {Pass::kForward, Pass::kBackwardData, Pass::kBackwardFilter}) {
    add(Concat("conv2d.", Name(pass)), Convolve, pass, /*rank=*/2, /*fused=*/false);
    add(Concat("conv.", Name(pass), "_find_algo"), FindAlgo, pass, /*takes_verbose=*/true);
  }
  add("conv3d.forward", Convolve, Pass::kForward, /*rank=*/3, /*fused=*/false);
  add("conv2d+bias+act.forward", Convolve, Pass::kForward, /*rank=*/2, /*fused=*/true);
  add("conv.find_algo", FindAlgo, Pass::kForward, /*takes_verbose=*/false);
  add("conv.output_shape_from_cudnn", FillOutputShape);
  add("softmax.forward", RunSoftmax, /*log=*/false);
  add("log_softmax.forward", RunSoftmax, /*log=*/true);
  add("exists", Exists);
  return functions;
}

}  // namespace tvm_cudnn
