#include "tvm_cudnn/problem.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "problem/overlap.h"
#include "problem/tensor.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kLargestExtent = std::numeric_limits<int32_t>::max();

void CheckRange(std::string_view name, int64_t value, int64_t lowest) {
  if (value < lowest || value > kLargestExtent) {
    throw ValueError(
        Concat(name, " must be from ", lowest, " to ", kLargestExtent, ", not ", value));
  }
}

void CheckAxes(const Problem& problem, std::string_view name, const Dims& values, int64_t lowest) {
  if (values.size() != problem.rank()) {
    throw ValueError(Concat(name, " has ", values.size(), " axes, but size has ", problem.rank()));
  }
  for (const int64_t value : values) CheckRange(name, value, lowest);
}

int64_t PaddedSize(const Problem& problem, size_t axis) {
  return problem.size[axis] + problem.pad_before[axis] + problem.pad_after[axis];
}

// In floating point, since the count may not fit an integer.
void CheckCount(Role role, int64_t outer, int64_t channels, const Dims& spatial) {
  double count = static_cast<double>(std::max<int64_t>(outer, 1)) * static_cast<double>(channels);
  for (const int64_t extent : spatial) count *= static_cast<double>(std::max<int64_t>(extent, 1));
  if (count > kMostElements) throw ValueError(Concat(Name(role), " has more than 2^48 elements"));
}

void CheckGeometry(const Problem& p) {
  if (p.rank() < 1 || p.rank() > 3) {
    throw ValueError(Concat("a convolution has 1 to 3 spatial axes, not ", p.rank()));
  }
  CheckRange("n", p.n, 0);
  CheckRange("c", p.c, 1);
  CheckRange("k", p.k, 1);
  CheckRange("groups", p.groups, 1);
  CheckAxes(p, "size", p.size, 0);
  CheckAxes(p, "filter", p.filter, 1);
  CheckAxes(p, "stride", p.stride, 1);
  CheckAxes(p, "dilation", p.dilation, 1);
  CheckAxes(p, "padding", p.pad_before, 0);
  // A transposed convolution's output_padding may reach past the last window.
  CheckAxes(p, "padding", p.pad_after, p.pass == Pass::kBackwardData ? -kLargestExtent : 0);
  if (p.c % p.groups != 0 || p.k % p.groups != 0) {
    throw ValueError(Concat("groups=", p.groups, " must divide both x's ", p.c,
                            " channels and w's ", p.k, " filters"));
  }
  for (size_t axis = 0; axis < p.rank(); ++axis) {
    CheckRange("the padded size", PaddedSize(p, axis) - std::min<int64_t>(p.pad_after[axis], 0), 0);
    if (FilterReach(p, axis) > PaddedSize(p, axis)) {
      throw ValueError(Concat("the filter w spans ", FilterReach(p, axis), " on spatial axis ",
                              axis, ", but x has only ", PaddedSize(p, axis), " with its padding"));
    }
  }
  CheckCount(Role::kX, p.n, p.c, p.size);
  CheckCount(Role::kW, p.k, p.c / p.groups, p.filter);
  CheckCount(Role::kY, p.n, p.k, p.OutputSize());
}

std::string InputsType(const Problem& p) {
  return Concat(NameIn(p.pass, InputsOf(p.pass)[0]), " is ", Name(p.dtype));
}

void CheckTypes(const Problem& p) {
  if (p.dtype == DType::kInt32) {
    throw TypeError(InputsType(p) +
                    ", but must be float64, float32, float16, bfloat16 or of 8 bits");
  }
  if (p.dtype == DType::kUInt8 && p.pass == Pass::kBackwardFilter) {
    throw TypeError(InputsType(p) + ", which backward_filter does not take");
  }
  const bool true_half = p.dtype == DType::kFloat16 && p.accumulate == DType::kFloat16;
  if (p.accumulate != DefaultAccumulator(p.dtype) && !true_half) {
    throw TypeError(Concat("accumulate cannot be ", Name(p.accumulate), " when ", InputsType(p),
                           ": use ", Name(DefaultAccumulator(p.dtype))));
  }
}

void CheckPadValue(const Problem& p) {
  if (p.pad_value == 0) return;
  if (!IsInteger(p.dtype) || p.pass != Pass::kForward || Product(p.size) == 0) {
    throw ValueError("pad_value needs a forward pass over integers, with no empty axis");
  }
  const auto value = static_cast<double>(p.pad_value);
  if (RoundTo(p.dtype, value) != value) {
    throw ValueError(Concat("pad_value cannot be ", p.pad_value, " when ", InputsType(p)));
  }
}

void CheckPadMode(const Problem& p) {
  if (p.pad_mode == PadMode::kZeros) return;
  if (p.pass != Pass::kForward || p.pad_value != 0 || Product(p.size) == 0) {
    throw ValueError("pad_mode needs a forward pass, with no pad_value and no empty axis");
  }
  Dims padded;
  for (size_t axis = 0; axis < p.rank(); ++axis) padded.push_back(PaddedSize(p, axis));
  CheckCount(Role::kX, p.n, p.c, padded);
  for (size_t axis = 0; axis < p.rank() && p.pad_mode != PadMode::kReplicate; ++axis) {
    const int64_t most = p.size[axis] - (p.pad_mode == PadMode::kReflect ? 1 : 0);
    if (std::max(p.pad_before[axis], p.pad_after[axis]) > most) {
      throw ValueError(Concat("pad_mode can pad spatial axis ", axis, " by ", most, " at most"));
    }
  }
}

void CheckResampling(const Problem& p) {
  if (p.pool < 1 || p.pool > 64) throw ValueError("pool must be from 1 to 64");
  CheckRange("pool_stride", p.pool_stride, 1);
  if (p.pool == 1 && p.pool_stride > 1) throw ValueError("pool_stride needs a pool");
  for (const int64_t pad : {p.pool_pad_before, p.pool_pad_after}) {
    if (pad < 0 || pad >= p.pool) throw ValueError("pool_pad must be from 0 to less than pool");
  }
  if (!IsResampled(p)) return;
  if (p.pass != Pass::kForward || p.statistics != Statistics::kNone || Product(p.size) == 0 ||
      HasStep(p, StepKind::kResidual) || (p.pool > 1 && !p.shuffle.empty())) {
    throw ValueError(
        "a pool or a shuffle needs a forward pass with no empty axis, residual or statistics, and "
        "excludes the other");
  }
  if (p.pool > 1) {
    const Dims size = p.OutputSize();
    if (p.rank() < 2 ||
        std::min(size.back(), size[p.rank() - 2]) + p.pool_pad_before + p.pool_pad_after < p.pool) {
      throw ValueError(Concat("pool=", p.pool, " needs two axes of that size, with its padding"));
    }
    return;
  }
  CheckAxes(p, "shuffle", p.shuffle, 1);
  int64_t channels = p.k;
  for (const int64_t factor : p.shuffle) {
    if (channels % factor != 0) throw ValueError("the product of shuffle must divide k");
    channels /= factor;
  }
}

void CheckPrologueAndStatistics(const Problem& p) {
  InContext("prologue", [&] { ValidateEpilogue(p.prologue); });
  for (const Step& step : p.prologue) {
    if (const auto role = OperandOf(step); role && role != Role::kScale && role != Role::kBias) {
      throw ValueError(Concat("a prologue cannot have ", InfoOf(step.kind).name));
    }
  }
  if (p.per_sample && !HasOperand(p, Role::kInScale) && !HasOperand(p, Role::kInBias)) {
    throw ValueError("per_sample needs a prologue with a scale or a bias");
  }
  if (p.norm == Norm::kNone && p.epsilon != Problem().epsilon) {
    throw ValueError("epsilon needs a norm");
  }
  if (std::isnan(p.epsilon) || p.epsilon < std::numeric_limits<float>::min() || p.epsilon > 1) {
    throw ValueError("epsilon must be from 1.2e-38 to 1");
  }
  const bool has_statistics = p.statistics != Statistics::kNone;
  if (!HasPrologue(p) && !has_statistics) return;
  if (p.pass == Pass::kBackwardFilter) {
    throw ValueError("backward_filter takes no prologue or statistics");
  }
  if (HasEmptyInput(p) && p.n != 0) {
    throw ValueError("an x with an empty axis takes no prologue or statistics");
  }
  if (HasPrologue(p) && SizeOf(p.dtype) == 1) {
    throw TypeError(InputsType(p) + ", which takes no prologue");
  }
  if (p.norm != Norm::kNone && p.dtype == DType::kFloat64) {
    throw TypeError(InputsType(p) + ", which takes no norm");
  }
  const auto check = [&](const char* key, DType dtype) {
    if (has_statistics && (IsInteger(dtype) || SizeOf(dtype) == 1 || dtype == DType::kFloat64)) {
      throw TypeError(Concat("with statistics, ", key,
                             " must be float32, float16 or bfloat16, not ", Name(dtype)));
    }
  };
  check("out_dtype", p.out_dtype);
  check("statistics_dtype", p.formats[Role::kStatistics].dtype.value_or(p.out_dtype));
}

void CheckFormat(const Problem& p, Role role) {
  const Format& format = p.formats[role];
  const std::string name = NameIn(p.pass, role);
  if (!format.strides.empty() && format.strides.size() != p.rank() + 2) {
    throw ValueError(Concat(name, " needs ", p.rank() + 2, " strides"));
  }
  const TensorDesc tensor = Describe(p, role);
  const bool needs_its_like = tensor.dtype == DType::kFloat64 || tensor.dtype == DType::kFloat8;
  if (IsInteger(tensor.dtype) ? !IsInteger(p.dtype) : needs_its_like && tensor.dtype != p.dtype) {
    throw TypeError(Concat(name, " cannot be ", Name(tensor.dtype), " when ", InputsType(p)));
  }
  if (format.alignment < SizeOf(tensor.dtype) || kFullAlignment % format.alignment != 0) {
    throw ValueError(Concat(name, " is aligned to ", format.alignment, " bytes, but ",
                            Name(tensor.dtype), " needs a power of two from ", SizeOf(tensor.dtype),
                            " to ", kFullAlignment));
  }
  for (size_t axis = 0; axis < tensor.dims.size(); ++axis) {
    const auto stride = static_cast<double>(tensor.strides[axis]);
    if (std::abs(stride) * static_cast<double>(tensor.dims[axis]) > kMostElements) {
      throw ValueError(Concat(name, "'s strides reach further than 2^48 elements"));
    }
  }
}

void CheckOutput(const Problem& p) {
  const Role output = OutputOf(p);
  const std::string name = NameIn(p.pass, output);
  const TensorDesc y = Describe(p, output);
  if (!HasDistinctElements(y)) throw ValueError(name + "'s strides make it overlap itself");
  if (p.statistics != Statistics::kNone && !HasDistinctElements(Describe(p, Role::kStatistics))) {
    throw ValueError("the strides of statistics make it overlap itself");
  }
  if (!p.in_place) return;
  const TensorDesc residual = Describe(p, Role::kResidual);
  if (!HasOperand(p, Role::kResidual) || residual.dtype != y.dtype ||
      residual.strides != y.strides ||
      p.formats[Role::kResidual].alignment != p.formats[output].alignment) {
    throw ValueError(
        Concat("in place, there must be a residual with ", name, "'s type, strides and alignment"));
  }
}

void CheckMember(const Problem& p) {
  CheckGeometry(p);
  CheckTypes(p);
  CheckPadValue(p);
  InContext("epilogue", [&] { ValidateEpilogue(p.epilogue); });
  if (p.pass == Pass::kBackwardFilter && !p.epilogue.empty()) {
    throw ValueError("backward_filter takes no epilogue");
  }
  if (p.pass == Pass::kBackwardFilter && p.prepared) {
    throw ValueError("backward_filter reads no filter, so none can be prepared");
  }
  CheckPadMode(p);
  CheckResampling(p);
  CheckPrologueAndStatistics(p);
  for (const Role role : RolesOf(p)) CheckFormat(p, role);
  CheckOutput(p);
}

}  // namespace

void Problem::Validate() const {
  if (earlier.empty()) CheckMember(*this);
  for (size_t i = 0; !earlier.empty() && i <= earlier.size(); ++i) {
    InContext(Concat("member ", i + 1), [&] { CheckMember(MemberOf(*this, i)); });
  }
  CheckLinks(*this);
}

Dims Problem::OutputSize() const {
  Dims output;
  for (size_t axis = 0; axis < rank(); ++axis) {
    output.push_back((PaddedSize(*this, axis) - FilterReach(*this, axis)) / stride[axis] + 1);
  }
  return output;
}

}  // namespace tvm_cudnn
