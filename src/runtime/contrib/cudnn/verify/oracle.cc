#include "verify/oracle.h"

#include <algorithm>
#include <cmath>

#include "plan/scratch.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "support/interrupt.h"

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

// Written apart from the kernels' formula, which it checks.
int64_t Unpadded(const Problem& p, size_t axis, int64_t at) {
  const int64_t last = p.size[axis] - 1;
  if (p.pad_mode == PadMode::kReflect) return last - std::abs(last - std::abs(at));
  if (p.pad_mode == PadMode::kCircular) return (at + p.size[axis]) % p.size[axis];
  return p.pad_mode == PadMode::kReplicate ? std::clamp<int64_t>(at, 0, last) : at;
}

}  // namespace

Oracle::Oracle(const Problem& problem, const Traits& traits, uint64_t seed)
    : problem_(problem), traits_(traits) {
  for (size_t i = 0; i < MemberCount(problem); ++i) {
    const Problem& p = MemberOf(problem, i);
    members_.push_back({{}, SumError(p, traits), TileError(p, traits)});
    for (const Role role : RolesOf(p)) {
      const TensorDesc tensor = Describe(p, role);
      members_[i].sources[role] = {tensor, ValuesOf(problem, {i, role}, seed), tensor.span().begin};
    }
  }
}

Expectation Oracle::Read(Operand operand, Dims index) const {
  operand = SourceOf(problem_, operand).value_or(operand);
  const Member& member = members_[operand.member];
  const Source& source = member.sources[operand.role];
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (source.tensor.dims[axis] == 1) index[axis] = 0;
  }
  const int64_t offset = source.tensor.Offset(index);
  if (operand.role != OutputOf(problem_)) return {source[offset]};
  const auto known = member.results.find(offset);
  if (known != member.results.end()) return known->second;
  CheckInterrupt();
  return member.results[offset] = At(operand.member, index);
}

Oracle::Value Oracle::Normalized(size_t member, Dims index) const {
  const Problem& p = MemberOf(problem_, member);
  const Operand x{member, InputsOf(p.pass)[0]};
  const Expectation stored = Read(x, index);
  if (p.norm == Norm::kNone) return {stored.value, 0, stored.tolerance};
  const int64_t channels = members_[member].sources[x.role].tensor.dims[1];
  index[1] = 0;
  const auto [norm, is_new] = members_[member].norms.try_emplace(index);
  auto& [mean, deviation] = norm->second;
  if (is_new) {
    double squares = 0;
    for (; index[1] < channels; ++index[1]) {
      const double value = Read(x, index).value;
      squares += value * value / static_cast<double>(channels);
      if (p.norm == Norm::kLayer) mean += value / static_cast<double>(channels);
    }
    deviation = std::sqrt(std::max(squares - mean * mean, 0.0) + p.epsilon);
  }
  const double value = (stored.value - mean) / deviation;
  const double cancelled = 64 * UnitRoundoff(DType::kFloat32) * (1 + std::abs(mean) / deviation);
  return {value, (2 * Roundoff(p.dtype) + cancelled) * std::abs(value) + cancelled,
          stored.tolerance / deviation * (2 + std::abs(value))};
}

void Oracle::AddComputed(size_t member, Dims at, int64_t offset, int64_t step, int64_t count,
                         Total& total) const {
  for (int64_t i = 0; i < count; ++i, ++at[1]) {
    const Value input = Apply(member, /*is_prologue=*/true, at, Normalized(member, at));
    const double weight = members_[member].sources[Role::kW][offset + i * step];
    total.sum += input.value * weight;
    total.squares += std::pow(input.value * weight, 2);
    total.carried += std::pow((input.own + input.carried) * weight, 2);
  }
  total.products += count;
}

void Oracle::Add(size_t member, const std::array<int64_t, 2>& offsets,
                 const std::array<int64_t, 2>& steps, int64_t count, Total& total) const {
  const auto [first, second] = InputsOf(problem_.pass);
  const PerRole<Source>& sources = members_[member].sources;
  for (int64_t i = 0; i < count; ++i) {
    const double term =
        sources[first][offsets[0] + i * steps[0]] * sources[second][offsets[1] + i * steps[1]];
    total.sum += term;
    total.squares += term * term;
  }
  total.products += count;
}

Oracle::Total Oracle::SumOverFilter(size_t member, const Dims& index) const {
  const Problem& p = MemberOf(problem_, member);
  const PerRole<Source>& sources = members_[member].sources;
  const bool forward = p.pass == Pass::kForward;
  const TensorDesc& input = sources[InputsOf(p.pass)[0]].tensor;
  const TensorDesc& w = sources[Role::kW].tensor;
  const int64_t count = input.dims[1] / p.groups;
  const int64_t first = index[1] / ((forward ? p.k : p.c) / p.groups) * count;
  const int64_t weights = forward ? index[1] * w.strides[0]
                                  : first * w.strides[0] + index[1] % w.dims[1] * w.strides[1];
  Total total;
  Dims tap(p.rank(), 0);
  Dims place = index;
  place[1] = first;
  do {
    std::array<int64_t, 2> offsets = {index[0] * input.strides[0] + first * input.strides[1],
                                      weights};
    bool inside = true;
    for (size_t axis = 0; axis < p.rank(); ++axis) {
      const int64_t shift = tap[axis] * p.dilation[axis] - p.pad_before[axis];
      const int64_t own = index[axis + 2];
      const int64_t at = forward ? Unpadded(p, axis, own * p.stride[axis] + shift)
                                 : (own - shift) / p.stride[axis];
      inside &=
          at >= 0 && at < input.dims[axis + 2] && (forward || at * p.stride[axis] + shift == own);
      place[axis + 2] = at;
      offsets[0] += (inside ? at : 0) * input.strides[axis + 2];
      offsets[1] += (p.flip ? p.filter[axis] - 1 - tap[axis] : tap[axis]) * w.strides[axis + 2];
    }
    const int64_t step = w.strides[forward ? 1 : 0];
    if (inside && (member > 0 || HasPrologue(p))) {
      AddComputed(member, place, offsets[1], step, count, total);
    } else if (inside) {
      Add(member, offsets, {input.strides[1], step}, count, total);
    }
    for (int64_t i = 0; !inside && p.pad_value != 0 && i < count; ++i) {
      total.sum +=
          static_cast<double>(p.pad_value) * sources[Role::kW][offsets[1] + i * w.strides[1]];
    }
  } while (Advance(tap, p.filter));
  return total;
}

Oracle::Total Oracle::SumOverBatch(const Dims& index) const {
  const Problem& p = problem_;
  const PerRole<Source>& sources = members_[0].sources;
  const TensorDesc& x = sources[Role::kX].tensor;
  const TensorDesc& y = sources[Role::kY].tensor;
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
    if (inside) Add(0, offsets, {y.strides[0], x.strides[0]}, p.n, total);
  } while (Advance(position, output_size));
  return total;
}

Oracle::Value Oracle::Apply(size_t member, bool is_prologue, const Dims& index, Value v) const {
  const Problem& p = MemberOf(problem_, member);
  const double roundoff = Roundoff(is_prologue ? p.dtype : p.out_dtype);
  for (const Step& step : is_prologue ? p.prologue : p.epilogue) {
    const auto role = is_prologue ? PrologueOperandOf(step) : OperandOf(step);
    const Expectation given =
        role ? Read({member, *role}, index) : Expectation{step.value.value_or(0)};
    const double operand = given.value;
    const StepInfo::Shape shape = InfoOf(step.kind).shape;
    if (shape == StepInfo::kCurve) {
      const double error = std::max(
          {64 * UnitRoundoff(ArithmeticType(p)), 2 * roundoff, 2 * InputRoundoff(p, traits_)});
      v.own = v.own * kSteepestActivation + error * (std::abs(v.value) + 1);
    }
    if (step.kind == StepKind::kScale) v.own *= std::abs(operand);
    if (step.kind == StepKind::kRoundedSilu) {
      v.own += std::abs(v.value) / operand;
    } else if (shape == StepInfo::kRounding) {
      v.own += 1;
    } else if (shape != StepInfo::kLinear) {
      v.own *= std::max(1.0, std::abs(operand));
    }
    const double result = ApplyStep(step.kind, v.value, operand);
    if (v.carried > 0) {  // The steepest slope would make a long chain's tolerance meaningless.
      v.carried = std::max(std::abs(ApplyStep(step.kind, v.value + v.carried, operand) - result),
                           std::abs(ApplyStep(step.kind, v.value - v.carried, operand) - result));
    }
    v.carried += given.tolerance;
    v.value = result;
    v.own += 2 * roundoff * (std::abs(result) + (step.value ? 0 : std::abs(operand)));
  }
  return v;
}

Expectation Oracle::At(size_t member, const Dims& index) const {
  const Problem& p = MemberOf(problem_, member);
  if (!IsResampled(p)) return Unsampled(member, index);
  Dims at = index;
  int64_t phase = 0;
  for (size_t axis = 0; axis < p.shuffle.size(); ++axis) {
    phase = phase * p.shuffle[axis] + index[axis + 2] % p.shuffle[axis];
    at[axis + 2] /= p.shuffle[axis];
  }
  at[1] += phase * (p.k / Product(p.shuffle));
  if (p.pool == 1) return Unsampled(member, at);

  const Dims size = p.OutputSize();
  Expectation largest{-HUGE_VAL};
  Dims tap(2, 0);
  do {
    bool inside = true;
    for (size_t i = 0, axis = p.rank() - 2; i < 2; ++i, ++axis) {
      at[axis + 2] = index[axis + 2] * p.pool_stride - p.pool_pad_before + tap[i];
      inside &= at[axis + 2] >= 0 && at[axis + 2] < size[axis];
    }
    if (!inside) continue;
    const Expectation own = Unsampled(member, at);
    largest = {std::max(largest.value, own.value), std::max(largest.tolerance, own.tolerance),
               largest.has_products || own.has_products};
  } while (Advance(tap, {p.pool, p.pool}));
  return largest;
}

Expectation Oracle::Unsampled(size_t member, const Dims& index) const {
  const Problem& p = MemberOf(problem_, member);
  const Total total =
      p.pass == Pass::kBackwardFilter ? SumOverBatch(index) : SumOverFilter(member, index);
  const double error =
      members_[member].sum_error * (std::sqrt(total.squares) + std::abs(total.sum)) +
      members_[member].tile_error;
  const auto [value, own, carried] =
      Apply(member, /*is_prologue=*/false, index, {total.sum, error, std::sqrt(total.carried)});
  const double tolerance = own + carried;
  if (IsInteger(p.out_dtype)) {
    // An epilogue may land on either side of a tie, and so may one before it.
    const double ties = p.epilogue.empty() ? 0 : 1;
    return {RoundTo(p.out_dtype, value),
            ties + std::floor(carried + (HasStep(p, StepKind::kQuantize) ? own : 0))};
  }
  if (p.out_dtype == DType::kFloat8) {
    const double low = RoundTo(DType::kFloat8, value - tolerance);
    const double high = RoundTo(DType::kFloat8, value + tolerance);
    return {(low + high) / 2, (high - low) / 2, total.products > 0};
  }
  constexpr double kSmallestFloat16 = 0x1p-24;
  const double smallest = p.out_dtype == DType::kFloat64 ? 0 : kSmallestFloat16;
  return {value, tolerance + smallest, total.products > 0};
}

}  // namespace tvm_cudnn
