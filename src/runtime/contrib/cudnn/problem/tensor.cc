#include "problem/tensor.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

// What each pass calls the operands.
constexpr std::array<PerRole<std::string_view>, 3> kNames = {{
    {{"x", "w", "scale", "bias", "residual", "y", "slope", "in_scale", "in_bias", "statistics"}},
    {{"dx", "w", "scale", "bias", "residual", "dy", "slope", "in_scale", "in_bias", "statistics"}},
    {{"x", "dw", "scale", "bias", "residual", "dy", "slope", "in_scale", "in_bias", "statistics"}},
}};

Role OutputIn(Pass pass) {
  if (pass == Pass::kForward) return Role::kY;
  return pass == Pass::kBackwardData ? Role::kX : Role::kW;
}

Dims Shape(int64_t outer, int64_t channels, const Dims& spatial) {
  Dims dims = {outer, channels};
  for (const int64_t extent : spatial) dims.push_back(extent);
  return dims;
}

Dims ResultShape(const Problem& p) {
  Dims dims = Shape(p.n, p.k / Product(p.shuffle), p.OutputSize());
  for (size_t axis = 0; axis < p.shuffle.size(); ++axis) dims[axis + 2] *= p.shuffle[axis];
  for (size_t axis = dims.size() - 2; p.pool > 1 && axis < dims.size(); ++axis) {
    dims[axis] = (dims[axis] + p.pool_pad_before + p.pool_pad_after - p.pool) / p.pool_stride + 1;
  }
  return dims;
}

Dims ShapeOf(const Problem& problem, Role role) {
  if (role == Role::kX) return Shape(problem.n, problem.c, problem.size);
  if (role == Role::kW) return Shape(problem.k, problem.c / problem.groups, problem.filter);
  if (role == Role::kY) return ResultShape(problem);
  const Dims point(problem.rank(), 1);
  if (IsOfPrologue(role)) {
    const int64_t channels = problem.pass == Pass::kForward ? problem.c : problem.k;
    return Shape(problem.per_sample ? problem.n : 1, channels, point);
  }
  const Dims output = ShapeOf(problem, OutputOf(problem));
  if (role == Role::kStatistics) {
    Dims dims = Shape(problem.n, output[1], point);
    dims[2] = problem.statistics == Statistics::kVariance ? 2 : 1;
    return dims;
  }
  return IsPerChannel(role) ? Shape(1, output[1] * Product(problem.shuffle), point) : output;
}

DType TypeOf(const Problem& problem, Role role) {
  if (role == OutputOf(problem)) return problem.out_dtype;
  if (role == Role::kW) return FilterType(problem.dtype);
  if (IsOfPrologue(role)) return problem.formats[role].dtype.value_or(problem.dtype);
  if (role == Role::kStatistics) return problem.formats[role].dtype.value_or(DType::kFloat32);
  if (!IsPerChannel(role) && role != Role::kResidual) return problem.dtype;
  const bool needs_fractions = IsPerChannel(role) && SizeOf(problem.dtype) == 1;
  return problem.formats[role].dtype.value_or(needs_fractions ? DType::kFloat32
                                                              : problem.out_dtype);
}

}  // namespace

int64_t TensorDesc::elements() const { return Product(dims); }
int64_t TensorDesc::dense_bytes() const { return elements() * SizeOf(dtype); }

Span TensorDesc::span() const {
  if (elements() == 0) return {};
  Span span{0, 1};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    (strides[axis] < 0 ? span.begin : span.end) += (dims[axis] - 1) * strides[axis];
  }
  return span;
}

int64_t TensorDesc::Offset(const Dims& index) const {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

bool TensorDesc::IsDense(Layout layout) const {
  const Dims dense = DenseStrides(dims, layout);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && strides[axis] != dense[axis]) return elements() == 0;
  }
  return true;
}

TensorDesc Describe(const Problem& problem, Role role) {
  const Dims dims = ShapeOf(problem, role);
  const Dims& given = problem.formats[role].strides;
  TensorDesc tensor{TypeOf(problem, role), dims, DenseStrides(dims, problem.layout)};
  // The stride of an axis of size 1 means nothing, so it must not tell problems apart.
  for (size_t axis = 0; axis < given.size(); ++axis) {
    if (dims[axis] > 1) tensor.strides[axis] = given[axis];
  }
  return tensor;
}

std::array<Role, 2> InputsOf(Pass pass) {
  return {pass == Pass::kForward ? Role::kX : Role::kY,
          pass == Pass::kBackwardFilter ? Role::kX : Role::kW};
}

Role OutputOf(const Problem& problem) { return OutputIn(problem.pass); }

std::vector<Role> RolesOf(const Problem& problem) {
  const auto [first, second] = InputsOf(problem.pass);
  std::vector<Role> roles = {first, second};
  for (const Step& step : problem.prologue) {
    if (const auto role = PrologueOperandOf(step)) roles.push_back(*role);
  }
  for (const Step& step : problem.epilogue) {
    if (const auto role = OperandOf(step)) roles.push_back(*role);
  }
  if (problem.statistics != Statistics::kNone) roles.push_back(Role::kStatistics);
  roles.push_back(OutputOf(problem));
  return roles;
}

bool HasOperand(const Problem& problem, Role role) {
  const std::vector<Role> roles = RolesOf(problem);
  return std::find(roles.begin(), roles.end(), role) != roles.end();
}

std::string_view Name(Pass pass) { return kPassNames.at(static_cast<size_t>(pass)); }

std::string_view Name(Role role) { return kNames[0][role]; }

std::array<std::string_view, 3> TensorNames(Pass pass) {
  const PerRole<std::string_view>& names = kNames.at(static_cast<size_t>(pass));
  const auto [first, second] = InputsOf(pass);
  return {names[first], names[second], names[OutputIn(pass)]};
}

std::string NameIn(Pass pass, Role role) {
  return std::string(kNames.at(static_cast<size_t>(pass))[role]);
}

bool IsPerChannel(Role role) {
  return role == Role::kScale || role == Role::kBias || role == Role::kSlope;
}

bool IsPlain(const Problem& problem, Role role) {
  const TensorDesc tensor = Describe(problem, role);
  return tensor.elements() == 0 ||
         (problem.formats[role].alignment == kFullAlignment && tensor.IsDense(problem.layout));
}

int SliceGap(const Problem& problem, Role role) {
  TensorDesc whole = Describe(problem, role);
  const int64_t channels = whole.dims[1];
  if (problem.layout != Layout::kChannelsLast || role == Role::kW || IsOfPrologue(role) ||
      role == Role::kStatistics || problem.formats[role].alignment != kFullAlignment ||
      whole.elements() / channels > INT32_MAX) {
    return 0;
  }
  int64_t pitch = 0;
  for (size_t axis = 0; axis < whole.dims.size(); ++axis) {
    if (axis != 1 && whole.dims[axis] > 1) pitch = whole.strides[axis];
  }
  if (pitch <= channels || pitch > INT32_MAX) return 0;
  whole.dims[1] = pitch;
  const bool is_aligned = pitch * SizeOf(whole.dtype) % kFullAlignment == 0;
  return is_aligned && whole.IsDense(problem.layout) ? static_cast<int>(pitch - channels) : 0;
}

int64_t Product(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
}

Dims DenseStrides(const Dims& dims, Layout layout) {
  const Dims ordered = ToLayoutOrder(dims, layout);
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * ordered[axis];
  }
  return FromLayoutOrder(strides, layout);
}

Dims ToLayoutOrder(Dims dims, Layout layout) {
  if (layout == Layout::kChannelsLast) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return dims;
}

Dims FromLayoutOrder(Dims dims, Layout layout) {
  if (layout == Layout::kChannelsLast) std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return dims;
}

bool Advance(Dims& index, const Dims& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t SumLength(const Problem& problem) {
  if (problem.pass == Pass::kBackwardFilter) return problem.n * Product(problem.OutputSize());
  const int64_t channels = problem.pass == Pass::kForward ? problem.c : problem.k;
  return channels / problem.groups * Product(problem.filter);
}

Problem WithoutStrides(Problem problem) {
  for (Format& format : problem.formats.items) format.strides.clear();
  return problem;
}

int64_t LargestOperand(const Problem& problem) {
  int64_t most = 0;
  for (const Role role : RolesOf(problem)) {
    most = std::max(most, Describe(problem, role).elements());
  }
  return most;
}

int64_t FilterReach(const Problem& problem, size_t axis) {
  return (problem.filter[axis] - 1) * problem.dilation[axis] + 1;
}

Problem WithRankAtLeast(Problem problem, size_t rank) {
  for (Problem& member : problem.earlier) member = WithRankAtLeast(member, rank);
  while (problem.rank() < rank) {
    for (Dims* dims : {&problem.size, &problem.filter, &problem.stride, &problem.dilation}) {
      dims->insert(dims->begin(), 1);
    }
    for (Dims* dims : {&problem.pad_before, &problem.pad_after}) dims->insert(dims->begin(), 0);
    if (!problem.shuffle.empty()) problem.shuffle.insert(problem.shuffle.begin(), 1);
  }
  return WithoutStrides(std::move(problem));
}

}  // namespace tvm_cudnn
