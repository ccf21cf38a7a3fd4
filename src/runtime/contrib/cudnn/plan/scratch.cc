#include "plan/scratch.h"

#include <algorithm>
#include <cmath>

#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kGuardBytes = 16384;
constexpr uint8_t kGuardValue = 0xA5;

// Sums then have a deviation near 80, so that some saturate an int8 but most do not.
int64_t IntegerLevels(const Problem& problem) {
  if (SizeOf(problem.out_dtype) == 4) return 127;
  const auto length = static_cast<double>(std::max<int64_t>(SumLength(problem), 1));
  const double levels = std::sqrt(240 / std::sqrt(length));
  return std::max<int64_t>(1, std::llround(levels - 0.5));
}

}  // namespace

GuardedBuffer::GuardedBuffer(Profiler& profiler, int64_t bytes, int64_t skew)
    : profiler_(&profiler),
      front_(kGuardBytes + skew),
      bytes_(bytes),
      memory_(profiler.Allocate(front_ + bytes + kGuardBytes)) {
  profiler.Fill(data() - kGuardBytes, kGuardBytes, kGuardValue);
  profiler.Fill(data() + bytes, kGuardBytes, kGuardValue);
}

bool GuardedBuffer::GuardsAreIntact() const {
  std::vector<uint8_t> guards(2 * kGuardBytes);
  profiler_->Read(guards.data(), data() - kGuardBytes, kGuardBytes);
  profiler_->Read(guards.data() + kGuardBytes, data() + bytes_, kGuardBytes);
  return std::count(guards.begin(), guards.end(), kGuardValue) == 2 * kGuardBytes;
}

// Short sums of values below 1 would never reach an activation's bend at 3 or 6.
float InputAmplitude(const Problem& problem) {
  float reach = 1;
  for (const auto* steps : {&problem.prologue, &problem.epilogue}) {
    for (const Step& step : *steps) reach = std::max(reach, InfoOf(step.kind).reach);
  }
  return reach;
}

SeededValues ValuesOf(const Problem& whole, Operand operand, uint64_t seed) {
  const Problem& problem = MemberOf(whole, operand.member);
  const Role role = operand.role;
  const uint64_t number = (seed * kMostMembers + operand.member) * kRoleCount;
  SeededValues values{Describe(problem, role).dtype,
                      Scramble(number + static_cast<uint64_t>(role) + 1)};
  if (IsInteger(values.dtype)) {
    values.levels = IntegerLevels(problem);
    if (values.dtype == DType::kUInt8) values.middle = values.levels;
  } else {
    // From -1 to 1 at the type's full precision, which shows up an engine that rounds its inputs.
    // Products of float32's 24 bits do the same for float64.
    const double step = std::max(UnitRoundoff(values.dtype), UnitRoundoff(DType::kFloat32));
    values.step = static_cast<float>(step);
    values.levels = std::llround(1 / step);
    if (role == InputsOf(problem.pass)[0]) values.step *= InputAmplitude(problem);
    // An integer result may be off by one, which must not hide a bias.
    if (role == Role::kBias && IsInteger(problem.dtype)) values.step *= 32;
    // Down a chain, values must neither overflow nor fade. Integers reach 80 after a member.
    const bool is_real = SizeOf(problem.dtype) > 1;
    if (!whole.earlier.empty() && role == (is_real ? Role::kW : Role::kScale) &&
        (is_real || operand.member > 0)) {
      const double gain = is_real ? std::sqrt(static_cast<double>(SumLength(problem)) / 6)
                                  : 80 / static_cast<double>(IntegerLevels(problem));
      values.step = std::ldexp(values.step, -static_cast<int>(std::lround(std::log2(gain))));
    }
    // Short products would fit even an accumulator that is too narrow.
    if (values.dtype == DType::kFloat8) values.binades = 6;
  }
  return values;
}

Scratch::Scratch(Profiler& profiler, const Problem& problem, uint64_t seed, Alignment alignment,
                 uint8_t poison)
    : output_{problem.earlier.size(), OutputOf(problem)} {
  operands_.earlier.resize(problem.earlier.size());
  for (const Operand operand : OperandsOf(problem)) {
    if (operand.role == Role::kResidual && problem.in_place) continue;
    const TensorDesc tensor = Describe(problem, operand);
    const Span span = tensor.span();
    const int64_t count = span.end - span.begin;
    const int64_t lead = -span.begin * SizeOf(tensor.dtype);
    const Format& format = MemberOf(problem, operand.member).formats[operand.role];
    const int64_t past = alignment == Alignment::kAsDeclared ? format.alignment : 0;
    const GuardedBuffer& buffer = buffers_
                                      .try_emplace(operand, profiler, count * SizeOf(tensor.dtype),
                                                   AlignUp(lead) - lead + past)
                                      .first->second;
    operands_.At(operand) = buffer.data() + lead;
    if (!IsOutput(problem, operand)) {
      profiler.FillSeeded(buffer.data(), count, ValuesOf(problem, operand, seed));
    } else if (problem.in_place && operand.role == output_.role) {
      profiler.FillSeeded(buffer.data(), count, ValuesOf(problem, {0, Role::kResidual}, seed));
      operands_[Role::kResidual] = operands_.At(operand);
    } else {
      profiler.Fill(buffer.data(), buffer.bytes(), poison);
    }
  }
  Link(problem, operands_);
}

void Scratch::Prepare(Profiler& profiler, const Plan& plan) {
  if (plan.prepared_bytes() == 0) return;
  operands_.prepared = prepared_.emplace(profiler, plan.prepared_bytes()).data();
  profiler.Fill(operands_.prepared, plan.prepared_bytes(), kPoison);
  profiler.Run([&](Stream stream) { plan.Prepare(operands_, operands_.prepared, stream); });
}

int64_t Scratch::bytes() const {
  int64_t total = 0;
  for (const auto& [operand, buffer] : buffers_) total += buffer.bytes();
  return total;
}

}  // namespace tvm_cudnn
