#include "problem/epilogue.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::array<std::string_view, 12> kNames = {
    "scale",   "bias", "residual", "relu", "relu6",     "leaky_relu",
    "sigmoid", "tanh", "silu",     "gelu", "gelu_tanh", "hardswish"};
constexpr double kDefaultSlope = 0.01;

std::string_view Name(StepKind kind) { return kNames.at(static_cast<size_t>(kind)); }

// Reads "name" or "name(number)" from the front of `text`, and removes it.
Step TakeStep(std::string_view& text) {
  const std::string_view name = text.substr(0, text.find_first_of("+("));
  Step step{ParseName<StepKind>(name, kNames)};
  text.remove_prefix(name.size());
  if (!text.empty() && text.front() == '(') {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + 1, end, step.value.emplace());
    if (error != std::errc() || stop == end || *stop != ')') {
      throw ValueError(Concat(name, " needs a number in parentheses, not ", Quote(text)));
    }
    text.remove_prefix(stop + 1 - text.data());
  } else if (step.kind == StepKind::kLeakyRelu) {
    step.value = kDefaultSlope;
  }
  return step;
}

std::string ShortestText(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace

std::vector<Step> ParseEpilogue(std::string_view text) {
  if (text.empty() || Lower(text) == "none") return {};
  std::vector<Step> steps = {TakeStep(text)};
  while (!text.empty()) {
    if (text.front() != '+') throw ValueError("expected '+' before " + Quote(text));
    text.remove_prefix(1);
    steps.push_back(TakeStep(text));
  }
  ValidateEpilogue(steps);
  return steps;
}

std::string EpilogueText(const std::vector<Step>& steps) {
  std::vector<std::string> parts;
  parts.reserve(steps.size());
  for (const Step& step : steps) {
    parts.push_back(
        Concat(Name(step.kind), step.value ? "(" + ShortestText(*step.value) + ")" : ""));
  }
  return steps.empty() ? "none" : Join(parts, "+");
}

void ValidateEpilogue(const std::vector<Step>& steps) {
  if (steps.size() > kLongestEpilogue) {
    throw ValueError(Concat("an epilogue has at most ", kLongestEpilogue, " steps"));
  }
  PerRole<bool> used;
  for (const Step& step : steps) {
    const bool needs_number = step.kind == StepKind::kLeakyRelu;
    if (step.value && !needs_number && step.kind != StepKind::kScale) {
      throw ValueError(Concat(Name(step.kind), " takes no number"));
    }
    if (step.value ? !(std::abs(*step.value) <= std::numeric_limits<float>::max()) : needs_number) {
      throw ValueError(Concat(Name(step.kind), " needs a finite number in float32's range"));
    }
    if (const auto role = OperandOf(step)) {
      if (used[*role]) throw ValueError(Concat(Name(step.kind), " appears twice"));
      used[*role] = true;
    }
  }
}

bool HasStep(const Problem& problem, StepKind kind) {
  return std::any_of(problem.epilogue.begin(), problem.epilogue.end(),
                     [&](const Step& step) { return step.kind == kind; });
}

std::optional<Role> OperandOf(const Step& step) {
  if (step.kind == StepKind::kScale && !step.value) return Role::kScale;
  if (step.kind == StepKind::kBias) return Role::kBias;
  if (step.kind == StepKind::kResidual) return Role::kResidual;
  return std::nullopt;
}

double ApplyStep(StepKind kind, double value, double operand) {
  switch (kind) {
    case StepKind::kScale:
      return value * operand;
    case StepKind::kBias:
    case StepKind::kResidual:
      return value + operand;
    case StepKind::kRelu:
      return std::max(value, 0.0);
    case StepKind::kRelu6:
      return std::clamp(value, 0.0, 6.0);
    case StepKind::kLeakyRelu:
      return value < 0 ? value * operand : value;
    case StepKind::kSigmoid:
      return 1 / (1 + std::exp(-value));
    case StepKind::kTanh:
      return std::tanh(value);
    case StepKind::kSilu:
      return value / (1 + std::exp(-value));
    case StepKind::kGelu:
      return value * std::erfc(-value * M_SQRT1_2) / 2;
    case StepKind::kGeluTanh:
      return value / 2 *
             (1 + std::tanh(std::sqrt(M_2_PI) * (value + 0.044715 * value * value * value)));
    case StepKind::kHardswish:
      break;
  }
  return value * std::clamp(value + 3, 0.0, 6.0) / 6;
}

}  // namespace tvm_cudnn
