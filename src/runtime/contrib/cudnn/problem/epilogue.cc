#include "problem/epilogue.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

std::array<std::string_view, kStepKindCount> StepNames() {
  std::array<std::string_view, kStepKindCount> names;
  for (size_t i = 0; i < names.size(); ++i) names[i] = InfoOf(static_cast<StepKind>(i)).name;
  return names;
}

std::string_view Name(StepKind kind) { return InfoOf(kind).name; }

// Reads "name" or "name(number)" from the front of `text`, and removes it.
Step TakeStep(std::string_view& text) {
  const std::string_view name = text.substr(0, text.find_first_of("+("));
  Step step{ParseName<StepKind>(name, StepNames())};
  text.remove_prefix(name.size());
  if (!text.empty() && text.front() == '(') {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + 1, end, step.value.emplace());
    if (error != std::errc() || stop == end || *stop != ')') {
      throw ValueError(Concat(name, " needs a number in parentheses, not ", Quote(text)));
    }
    text.remove_prefix(stop + 1 - text.data());
  } else if (InfoOf(step.kind).operand == StepInfo::kNumber) {
    step.value = InfoOf(step.kind).number;
  }
  return step;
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
    const StepInfo info = InfoOf(step.kind);
    if (info.name == nullptr) throw ValueError("an epilogue has a step of no known kind");
    const bool needs_number = info.operand == StepInfo::kNumber;
    if (step.value && !needs_number && info.operand != StepInfo::kTensorOrNumber) {
      throw ValueError(Concat(Name(step.kind), " takes no number"));
    }
    if (step.value ? !(std::abs(*step.value) <= std::numeric_limits<float>::max()) : needs_number) {
      throw ValueError(Concat(Name(step.kind), " needs a finite number in float32's range"));
    }
    if (step.kind == StepKind::kQuantize && RoundTo(DType::kUInt8, *step.value) != *step.value) {
      throw ValueError("quantize needs a zero point that is a whole number from 0 to 255");
    }
    if (step.kind == StepKind::kRoundedSilu && *step.value < 1) {
      throw ValueError("rounded_silu needs 1 level or more");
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

StepInfo InfoOf(StepKind kind) {
  StepInfo found{};
  WithStep<double>(kind, [&](const StepInfo& info, auto /*formula*/) { found = info; });
  return found;
}

std::optional<Role> OperandOf(const Step& step) {
  const StepInfo info = InfoOf(step.kind);
  const bool reads = info.operand == StepInfo::kTensor ||
                     (info.operand == StepInfo::kTensorOrNumber && !step.value);
  return reads ? std::optional(info.role) : std::nullopt;
}

std::optional<Role> PrologueOperandOf(const Step& step) {
  if (!OperandOf(step)) return std::nullopt;
  return step.kind == StepKind::kScale ? Role::kInScale : Role::kInBias;
}

double ApplyStep(StepKind kind, double value, double operand) {
  WithStep<double>(kind, [&](const StepInfo&, auto formula) { value = formula(value, operand); });
  return value;
}

}  // namespace tvm_cudnn
