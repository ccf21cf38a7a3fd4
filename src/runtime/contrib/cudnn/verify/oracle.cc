#include "verify/oracle.h"

#include <algorithm>
#include <cmath>

#include "plan/scratch.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

constexpr double kTf32Roundoff = 0x1p-11;
// Of 128 FP8 products, which Hopper's tensor cores cut to 14 bits as they add them.
constexpr double kFloat8SumError = 0x1p-9;
constexpr double kSteepestActivation = 1.5;

DType ArithmeticType(const Problem& problem) {
  return problem.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// Nothing is rounded to FP8 on the way, only as it is stored.
double Roundoff(DType dtype) {
  return UnitRoundoff(dtype == DType::kFloat8 ? DType::kFloat32 : dtype);
}

// The precision to which an engine may round the inputs, beyond what their type holds.
double InputRoundoff(const Problem& problem, const Traits& traits) {
  if (traits.down_converts) return UnitRoundoff(DType::kBFloat16);
  return traits.tensor_ops && problem.dtype == DType::kFloat32 ? kTf32Roundoff : 0;
}

double SumError(const Problem& problem, const Traits& traits) {
  if (IsInteger(problem.dtype)) return 2 * Roundoff(problem.out_dtype);
  const auto length = static_cast<double>(SumLength(problem));
  // Rounding errors add up like a random walk, but tensor cores truncate, which adds up linearly.
  double error = 8 * UnitRoundoff(problem.accumulate) * std::sqrt(length);
  if (traits.tensor_ops) error += UnitRoundoff(ArithmeticType(problem)) * length / 8;
  if (traits.tensor_ops && problem.dtype == DType::kFloat8) error += kFloat8SumError;
  if (traits.reduced_reduction) {
    error +=
        16 * std::clamp(UnitRoundoff(problem.dtype), kTf32Roundoff, UnitRoundoff(DType::kBFloat16));
  }
  return error + 8 * InputRoundoff(problem, traits) + 2 * Roundoff(problem.out_dtype);
}

// A transform's error follows the size of a whole sum, also where padding leaves few terms.
double TileError(const Problem& problem, const Traits& traits) {
  if (!traits.transform) return 0;
  const double typical_sum =
      InputAmplitude(problem) * std::sqrt(static_cast<double>(SumLength(problem))) / 3;
  const double roundoff = std::max(UnitRoundoff(problem.dtype), InputRoundoff(problem, traits));
  return typical_sum * (128 * roundoff + 1024 * UnitRoundoff(ArithmeticType(problem)));
}

}  // namespace

Oracle::Oracle(const Problem& problem, const Traits& traits, uint64_t seed)
    : problem_(problem),
      sum_error_(SumError(problem, traits)),
      tile_error_(TileError(problem, traits)),
      activation_error_(
          std::max({64 * UnitRoundoff(ArithmeticType(problem)), 2 * Roundoff(problem.out_dtype),
                    2 * InputRoundoff(problem, traits)})) {
  for (const Role role : RolesOf(problem)) {
    const TensorDesc tensor = Describe(problem, role);
    sources_[role] = {tensor, ValuesOf(problem, role, seed), tensor.span().begin};
  }
}

void Oracle::Add(const std::array<int64_t, 2>& offsets, const std::array<int64_t, 2>& steps,
                 int64_t count, Total& total) const {
  const auto [first, second] = InputsOf(problem_.pass);
  for (int64_t i = 0; i < count; ++i) {
    const double term =
        sources_[first][offsets[0] + i * steps[0]] * sources_[second][offsets[1] + i * steps[1]];
    total.sum += term;
    total.squares += term * term;
  }
  total.products += count;
}

Oracle::Total Oracle::SumOverFilter(const Dims& index) const {
  const Problem& p = problem_;
  const bool forward = p.pass == Pass::kForward;
  const TensorDesc& input = sources_[InputsOf(p.pass)[0]].tensor;
  const TensorDesc& w = sources_[Role::kW].tensor;
  const int64_t count = input.dims[1] / p.groups;
  const int64_t first = index[1] / ((forward ? p.k : p.c) / p.groups) * count;
  const int64_t weights = forward ? index[1] * w.strides[0]
                                  : first * w.strides[0] + index[1] % w.dims[1] * w.strides[1];
  Total total;
  Dims tap(p.rank(), 0);
  do {
    std::array<int64_t, 2> offsets = {index[0] * input.strides[0] + first * input.strides[1],
                                      weights};
    bool inside = true;
    for (size_t axis = 0; axis < p.rank(); ++axis) {
      const int64_t shift = tap[axis] * p.dilation[axis] - p.pad_before[axis];
      const int64_t own = index[axis + 2];
      const int64_t at = forward ? own * p.stride[axis] + shift : (own - shift) / p.stride[axis];
      inside &=
          at >= 0 && at < input.dims[axis + 2] && (forward || at * p.stride[axis] + shift == own);
      offsets[0] += (inside ? at : 0) * input.strides[axis + 2];
      offsets[1] += (p.flip ? p.filter[axis] - 1 - tap[axis] : tap[axis]) * w.strides[axis + 2];
    }
    if (inside) Add(offsets, {input.strides[1], w.strides[forward ? 1 : 0]}, count, total);
    for (int64_t i = 0; !inside && p.pad_value != 0 && i < count; ++i) {
      total.sum +=
          static_cast<double>(p.pad_value) * sources_[Role::kW][offsets[1] + i * w.strides[1]];
    }
  } while (Advance(tap, p.filter));
  return total;
}

Oracle::Total Oracle::SumOverBatch(const Dims& index) const {
  const Problem& p = problem_;
  const TensorDesc& x = sources_[Role::kX].tensor;
  const TensorDesc& y = sources_[Role::kY].tensor;
  const int64_t channel = index[0] / (p.k / p.groups) * (p.c / p.groups) + index[1];
  const Dims output_size = p.OutputSize();
  Total total;
  Dims position(p.rank(), 0);
  do {
    std::array<int64_t, 2> offsets = {index[0] * y.strides[1], channel * x.strides[1]};
    bool inside = true;
    for (size_t axis = 0; inside && axis < p.rank(); ++axis) {
      const int64_t tap = p.flip ? p.filter[axis] - 1 - index[axis + 2] : index[axis + 2];
      const int64_t at =
          position[axis] * p.stride[axis] + tap * p.dilation[axis] - p.pad_before[axis];
      inside = at >= 0 && at < p.size[axis];
      offsets[0] += position[axis] * y.strides[axis + 2];
      offsets[1] += (inside ? at : 0) * x.strides[axis + 2];
    }
    if (inside) Add(offsets, {y.strides[0], x.strides[0]}, p.n, total);
  } while (Advance(position, output_size));
  return total;
}

Expectation Oracle::At(const Dims& index) const {
  const Total total =
      problem_.pass == Pass::kBackwardFilter ? SumOverBatch(index) : SumOverFilter(index);
  double value = total.sum;
  double tolerance = sum_error_ * (std::sqrt(total.squares) + std::abs(value)) + tile_error_;
  for (const Step& step : problem_.epilogue) {
    double operand = step.value.value_or(0);
    if (const auto role = OperandOf(step)) {
      const Source& source = sources_[*role];
      operand = source[IsPerChannel(*role) ? index[1] * source.tensor.strides[1]
                                           : source.tensor.Offset(index)];
    }
    const StepInfo::Shape shape = InfoOf(step.kind).shape;
    if (shape == StepInfo::kCurve) {
      tolerance = tolerance * kSteepestActivation + activation_error_ * (std::abs(value) + 1);
    }
    if (step.kind == StepKind::kScale) tolerance *= std::abs(operand);
    if (shape == StepInfo::kRounding) {
      tolerance += 1;
    } else if (shape != StepInfo::kLinear) {
      tolerance *= std::max(1.0, std::abs(operand));
    }
    value = ApplyStep(step.kind, value, operand);
    tolerance +=
        2 * Roundoff(problem_.out_dtype) * (std::abs(value) + (step.value ? 0 : std::abs(operand)));
  }
  if (IsInteger(problem_.out_dtype)) {
    // An epilogue may land on either side of a tie.
    return {RoundTo(problem_.out_dtype, value),
            problem_.epilogue.empty() ? 0 : 1 + std::floor(tolerance)};
  }
  if (problem_.out_dtype == DType::kFloat8) {
    const double low = RoundTo(DType::kFloat8, value - tolerance);
    const double high = RoundTo(DType::kFloat8, value + tolerance);
    return {(low + high) / 2, (high - low) / 2, total.products > 0};
  }
  constexpr double kSmallestFloat16 = 0x1p-24;
  const double smallest = problem_.out_dtype == DType::kFloat64 ? 0 : kSmallestFloat16;
  return {value, tolerance + smallest, total.products > 0};
}

}  // namespace tvm_cudnn
