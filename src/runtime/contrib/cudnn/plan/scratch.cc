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
  for (const Step& step : problem.epilogue) reach = std::max(reach, InfoOf(step.kind).reach);
  return reach;
}

SeededValues ValuesOf(const Problem& problem, Role role, uint64_t seed) {
  SeededValues values{Describe(problem, role).dtype,
                      Scramble(seed * kRoleCount + static_cast<uint64_t>(role) + 1)};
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
    // Short products would fit even an accumulator that is too narrow.
    if (values.dtype == DType::kFloat8) values.binades = 6;
  }
  return values;
}

Scratch::Scratch(Profiler& profiler, const Problem& problem, uint64_t seed, Alignment alignment,
                 uint8_t poison)
    : output_(OutputOf(problem)) {
  for (const Role role : RolesOf(problem)) {
    if (role == Role::kResidual && problem.in_place) continue;
    const TensorDesc tensor = Describe(problem, role);
    const Span span = tensor.span();
    const int64_t count = span.end - span.begin;
    const int64_t lead = -span.begin * SizeOf(tensor.dtype);
    const int64_t past = alignment == Alignment::kAsDeclared ? problem.formats[role].alignment : 0;
    const GuardedBuffer& buffer =
        buffers_[role].emplace(profiler, count * SizeOf(tensor.dtype), AlignUp(lead) - lead + past);
    operands_[role] = buffer.data() + lead;
    if (role != output_) {
      profiler.FillSeeded(buffer.data(), count, ValuesOf(problem, role, seed));
    } else if (problem.in_place) {
      profiler.FillSeeded(buffer.data(), count, ValuesOf(problem, Role::kResidual, seed));
      operands_[Role::kResidual] = operands_[output_];
    } else {
      profiler.Fill(buffer.data(), buffer.bytes(), poison);
    }
  }
}

void Scratch::Prepare(Profiler& profiler, const Plan& plan) {
  if (plan.prepared_bytes() == 0) return;
  operands_.prepared = prepared_.emplace(profiler, plan.prepared_bytes()).data();
  profiler.Fill(operands_.prepared, plan.prepared_bytes(), kPoison);
  profiler.Run(
      [&](Stream stream) { plan.Prepare(operands_[Role::kW], operands_.prepared, stream); });
}

int64_t Scratch::bytes() const {
  int64_t total = 0;
  for (const auto& buffer : buffers_.items) total += buffer ? buffer->bytes() : 0;
  return total;
}

}  // namespace tvm_cudnn
