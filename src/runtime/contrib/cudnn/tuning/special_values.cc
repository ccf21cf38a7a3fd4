#include "tuning/special_values.h"

#include <algorithm>
#include <cmath>

#include "plan/scratch.h"
#include "problem/dtype.h"
#include "verify/oracle.h"

namespace tvm_cudnn {
namespace {

constexpr int kDraws = 512;
constexpr size_t kSamples = 4;
// In float16, these bytes make 279 and -311, whose product overflows.
constexpr std::array<uint8_t, 2> kOverflowing = {0x5C, 0xDC};

// Some outputs of a plan whose two inputs are filled with one byte each. They are outputs that
// read the inputs, and not only padding.
std::vector<double> Probe(Profiler& profiler, const Problem& problem, const Plan& plan,
                          const std::array<uint8_t, 2>& fills) {
  Scratch scratch(profiler, problem, 0, Alignment::kAsDeclared);
  const GuardedBuffer workspace(profiler, plan.workspace_bytes());
  for (size_t i = 0; i < fills.size(); ++i) {
    const GuardedBuffer& input = scratch.buffer({0, InputsOf(problem.pass).at(i)});
    profiler.Fill(input.data(), input.bytes(), fills.at(i));
  }
  scratch.Prepare(profiler, plan);
  profiler.Run([&](Stream stream) { plan.Run(scratch.operands(), workspace.data(), stream); });

  const TensorDesc output = Describe(problem, OutputOf(problem));
  const int64_t size = SizeOf(output.dtype);
  const Oracle oracle(problem, {}, 0);
  std::vector<double> values;
  uint64_t state = 0;
  for (int draw = 0; draw < kDraws && values.size() < kSamples; ++draw) {
    Dims index;
    for (const int64_t extent : output.dims) {
      index.push_back(static_cast<int64_t>(Scramble(++state) % extent));
    }
    if (!oracle.At(problem.earlier.size(), index).has_products) continue;
    alignas(double) std::array<std::byte, sizeof(double)> element{};
    profiler.Read(element.data(), scratch.output().data() + output.Offset(index) * size, size);
    values.push_back(Load(output.dtype, element.data(), 0));
  }
  return values;
}

// Where the outputs read little but padding, a probe may find none.
template <typename Test>
bool Fails(const std::vector<double>& values, const Candidate& candidate, const Test& test) {
  return values.empty() ? candidate.traits.closed_source
                        : !std::all_of(values.begin(), values.end(), test);
}

// The maximum in a ReLU loses a NaN, and so may a clamp in a Winograd kernel.
bool DropsNan(Profiler& profiler, const Problem& problem, const Trial& trial) {
  const Candidate& candidate = *trial.candidate;
  const std::vector<Step>& fused = candidate.inner.epilogue;
  const auto is_activation = [](const Step& step) {
    return InfoOf(step.kind).shape != StepInfo::kLinear;
  };
  if (!candidate.traits.transform && !IsComposite(problem) &&
      std::none_of(fused.begin(), fused.end(), is_activation)) {
    return false;
  }
  const std::vector<double> values =
      Probe(profiler, problem, *trial.plan, {kPoison, kOverflowing[0]});
  return Fails(values, candidate, [](double value) { return std::isnan(value); });
}

// An unfused epilogue computes again the float16 sums that are infinite, so it needs to see them.
bool HidesOverflow(Profiler& profiler, const Platform& platform, const Problem& problem,
                   const Trial& trial) {
  const Problem& bare = trial.candidate->inner;
  if (bare.out_dtype != DType::kFloat16 || bare.epilogue.size() == problem.epilogue.size()) {
    return false;
  }
  PlanId id = trial.candidate->id;
  id.rewrites.clear();
  const auto plan = Catalog(platform, bare).Build(id, trial.plan->Compiled());
  const std::vector<double> values = Probe(profiler, bare, *plan, kOverflowing);
  return Fails(values, *trial.candidate, [](double value) { return std::isinf(value); });
}

}  // namespace

std::optional<std::string> SpecialValueFault(Profiler& profiler, const Platform& platform,
                                             const Problem& problem, const Trial& trial) {
  if (IsInteger(problem.dtype) || IsInteger(MemberOf(problem, 0).dtype)) return std::nullopt;
  if (DropsNan(profiler, problem, trial)) return "does not show that it keeps a NaN";
  if (HidesOverflow(profiler, platform, problem, trial)) {
    return "does not show that it stores infinity for a sum that overflows float16";
  }
  return std::nullopt;
}

}  // namespace tvm_cudnn
