#include "verify/verifier.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "plan/scratch.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "verify/oracle.h"
#include "verify/statistics.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kUsualSamples = 256;
constexpr int64_t kFewestSamples = 16;
constexpr int64_t kShortSum = 1 << 16;
constexpr int64_t kProductsPerThread = 1 << 16;
constexpr int64_t kMostThreads = 4;

struct Sample {
  Dims index;
  double value = 0;
};

// By offset from the output's lowest address.
using Samples = std::map<int64_t, Sample>;

// Corners, then random outputs, every other one pushed to a border. In a chain, most of the work
// for an output serves its whole pixel, so there are few pixels with several channels each.
Samples ChooseSamples(const Problem& problem, Operand output, const Sampling& sampling) {
  const TensorDesc y = Describe(problem, output);
  const int64_t lowest = y.span().begin;
  const int64_t affordable = sampling.products / std::max<int64_t>(SumLength(problem), 512);
  const int64_t count =
      output.member > 0
          ? kFewestSamples
          : std::max({kFewestSamples, std::min(kUsualSamples, 4 * affordable), affordable});
  const size_t axes = y.dims.size();
  Samples samples;
  Dims index(axes, 0);
  const auto add = [&] { samples.emplace(y.Offset(index) - lowest, Sample{index}); };
  if (y.elements() <= count) {
    do {
      add();
    } while (Advance(index, y.dims));
    return samples;
  }
  uint64_t draws = Scramble(sampling.seed);
  const auto below = [&](uint64_t limit) {
    return static_cast<int64_t>(Scramble(++draws) % limit);
  };
  const int64_t corners = std::min(int64_t{1} << axes, count / 2);
  for (int64_t i = 0; i < count; ++i) {
    const bool corner = i < corners;
    const int64_t sides = i % 2 == 0 ? i / 2 : ~(i / 2);  // Each corner, and then its opposite.
    for (size_t axis = 0; axis < axes; ++axis) {
      index[axis] = corner ? (sides >> axis & 1) * (y.dims[axis] - 1) : below(y.dims[axis]);
    }
    if (!corner && i % 2 == 0) {
      const int64_t axis = below(axes);
      index[axis] = below(2) * (y.dims[axis] - 1);
    }
    add();
    for (int64_t more = 1; output.member > 0 && more < kUsualSamples / count; ++more) {
      index[1] = below(y.dims[1]);
      add();
    }
  }
  return samples;
}

struct Observation {
  int64_t census = 0;
  std::optional<std::string> damage;
};

Observation Observe(Profiler& profiler, const Problem& problem, Operand checked, const Plan& plan,
                    uint64_t seed, uint8_t poison, Samples& samples) {
  Scratch scratch(profiler, problem, seed, Alignment::kAsDeclared, poison);
  scratch.Prepare(profiler, plan);
  const GuardedBuffer workspace(profiler, plan.workspace_bytes());
  profiler.Fill(workspace.data(), workspace.bytes(), kPoison);
  Inputs inputs;
  for (const Operand operand : OperandsOf(problem)) {
    if (IsOutput(problem, operand)) continue;
    const bool is_output = operand.role == Role::kResidual && problem.in_place;
    const GuardedBuffer& buffer = is_output ? scratch.output() : scratch.buffer(operand);
    inputs.push_back({buffer.data(), buffer.bytes()});
  }
  profiler.Run([&](Stream stream) {
    profiler.WriteLate(inputs, stream);
    plan.Run(scratch.operands(), workspace.data(), stream);
  });

  const GuardedBuffer& output = scratch.buffer(checked);
  const Problem& member = MemberOf(problem, checked.member);
  Observation seen;
  if (!workspace.GuardsAreIntact()) seen.damage = "it wrote outside its workspace";
  if (!output.GuardsAreIntact()) seen.damage = "it wrote outside its output";
  if (!seen.damage && member.statistics != Statistics::kNone) {
    seen.damage = StatisticsMismatch(profiler, member, output,
                                     scratch.buffer({checked.member, Role::kStatistics}), seed);
  }
  Dims offsets;
  for (const auto& [offset, sample] : samples) offsets.push_back(offset);
  const Survey survey = profiler.Inspect(member.out_dtype, output.data(),
                                         output.bytes() / SizeOf(member.out_dtype), offsets);
  seen.census = survey.census;
  auto value = survey.samples.begin();
  for (auto& [offset, sample] : samples) sample.value = *value++;
  return seen;
}

using Expectations = std::vector<Expectation>;

// Short sums are shared among threads while the device is busy. Long ones must heed an interrupt,
// so the caller works them out when it asks.
std::vector<std::future<Expectations>> Expect(const Problem& problem, size_t member,
                                              const Traits& traits, const Sampling& sampling,
                                              const Samples& samples) {
  const int64_t length = member > 0 ? kShortSum : SumLength(problem);
  const bool overlaps = length <= kShortSum && sampling.products <= Sampling().products;
  const auto count = static_cast<int64_t>(samples.size());
  const int64_t threads =
      overlaps ? std::min(count * length / kProductsPerThread + 1, kMostThreads) : 1;
  const Oracle oracle(problem, traits, sampling.seed);
  const auto expect = [oracle, member, overlaps](const std::vector<Dims>& indices) {
    Expectations expectations;
    for (const Dims& index : indices) {
      if (!overlaps) CheckInterrupt();
      expectations.push_back(oracle.At(member, index));
    }
    return expectations;
  };
  std::vector<std::future<Expectations>> shares;
  for (auto next = samples.begin(); next != samples.end();) {
    std::vector<Dims> indices;
    for (int64_t i = 0; i <= count / threads && next != samples.end(); ++i) {
      indices.push_back((next++)->second.index);
    }
    shares.push_back(
        std::async(overlaps ? std::launch::async : std::launch::deferred, expect, indices));
  }
  return shares;
}

void Compare(const Problem& problem, const Expectations& expectations, const Samples& samples,
             Verdict& verdict) {
  double error = 0;
  double norm = 0;
  auto next = expectations.begin();
  for (const auto& [offset, sample] : samples) {
    const Expectation& expected = *next++;
    const double furthest = expected.value + std::copysign(expected.tolerance, sample.value);
    if (std::isinf(sample.value) && sample.value == RoundTo(problem.out_dtype, furthest)) continue;
    const double difference = std::abs(sample.value - expected.value);
    error += difference * difference;
    norm += expected.value * expected.value;
    if (!verdict.mismatch && !(difference <= expected.tolerance)) {
      verdict.mismatch =
          Concat(NameIn(problem.pass, OutputOf(problem)), "[",
                 Join(ToLayoutOrder(sample.index, problem.layout), ", "), "] is ", sample.value,
                 ", but should be ", expected.value, " to within ", expected.tolerance);
    }
  }
  verdict.compared = static_cast<int64_t>(samples.size());
  verdict.relative_error = std::sqrt(norm > 0 ? error / norm : error);
}

// What the device made of one output, and what the oracle is making of it.
struct Evidence {
  size_t member;
  Samples samples;
  std::vector<std::future<Expectations>> shares;
  std::optional<std::string> damage;
  int64_t unwritten;  // Negative if it wrote more than its output.
};

Evidence Gather(Profiler& profiler, const Problem& problem, Operand output, const Plan& plan,
                const Traits& traits, const Sampling& sampling) {
  const TensorDesc y = Describe(problem, output);
  Samples samples = ChooseSamples(problem, output, sampling);
  auto shares = Expect(problem, output.member, traits, sampling, samples);
  const Observation seen =
      Observe(profiler, problem, output, plan, sampling.seed, kPoison, samples);
  const int64_t total = y.span().end - y.span().begin;
  int64_t written = seen.census;
  if (IsInteger(y.dtype) && !seen.damage) {
    // The poison reads as -1, so a run over zeros sums to 1 more for each element left alone.
    Samples again = samples;
    written = total -
              (Observe(profiler, problem, output, plan, sampling.seed, 0, again).census - written);
  }
  return {output.member, std::move(samples), std::move(shares), seen.damage,
          (problem.in_place ? total : y.elements()) - written};
}

Verdict Judge(const Problem& problem, Evidence& evidence) {
  Verdict verdict{evidence.damage};
  Expectations expectations;
  for (auto& share : evidence.shares) {
    for (const Expectation& expected : share.get()) expectations.push_back(expected);
  }
  Compare(MemberOf(problem, evidence.member), expectations, evidence.samples, verdict);
  if (!verdict.mismatch && evidence.unwritten != 0) {
    verdict.mismatch = evidence.unwritten > 0
                           ? Concat(evidence.unwritten, " outputs are NaN or were never written")
                           : "it wrote between the elements of its output";
  }
  return verdict;
}

}  // namespace

std::future<Verdict> StartVerifying(Profiler& profiler, const Problem& problem, const Plan& plan,
                                    const Traits& traits, const Sampling& sampling) {
  std::vector<Evidence> outputs;
  for (size_t member = 0; member < MemberCount(problem); ++member) {
    const Operand output{member, OutputOf(problem)};
    if (!IsOutput(problem, output) || Describe(problem, output).elements() == 0) continue;
    outputs.push_back(Gather(profiler, problem, output, plan, traits, sampling));
  }
  return std::async(std::launch::deferred, [problem, outputs = std::move(outputs)]() mutable {
    Verdict verdict;
    for (Evidence& evidence : outputs) {
      const Verdict own = Judge(problem, evidence);
      verdict = {own.mismatch, verdict.compared + own.compared,
                 std::max(own.relative_error, verdict.relative_error)};
      if (!own.mismatch) continue;
      if (!problem.earlier.empty()) {
        verdict.mismatch = Concat("member ", evidence.member + 1, ": ", *own.mismatch);
      }
      break;
    }
    return verdict;
  });
}

Verdict Verify(Profiler& profiler, const Problem& problem, const Plan& plan, const Traits& traits,
               const Sampling& sampling) {
  return StartVerifying(profiler, problem, plan, traits, sampling).get();
}

}  // namespace tvm_cudnn
