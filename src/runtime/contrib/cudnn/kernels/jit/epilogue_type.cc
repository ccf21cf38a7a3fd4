#include "kernels/jit/epilogue_type.h"

#include <cstring>
#include <utility>

#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

// If the step at `first` leaves 256 levels, and a curve and a second rounding follow before any
// tensor does, a table costs a third as much. Gives its type, and moves `first` to the last step in
// it.
std::optional<std::string> TakeTable(const FlatEpilogue& epilogue, int& first) {
  const auto& steps = epilogue.steps;
  if (steps.at(first).kind != StepKind::kQuantize || !IsInteger(epilogue.out_dtype) ||
      SizeOf(epilogue.out_dtype) != 1) {
    return std::nullopt;
  }
  bool has_curve = false;
  int last = 0;
  double lowest = 0;
  for (int i = first + 1; i < epilogue.step_count && !steps.at(i).has_operand; ++i) {
    has_curve = has_curve || InfoOf(steps.at(i).kind).shape == StepInfo::kCurve;
    const bool is_end = i + 1 == epilogue.step_count;
    if (!has_curve || (!is_end && steps.at(i).kind != StepKind::kQuantize)) continue;
    last = i;
    lowest = is_end ? RoundTo(epilogue.out_dtype, -128) : -steps.at(i).value;
  }
  if (last == 0) return std::nullopt;
  std::array<uint32_t, 64> words{};
  for (int level = 0; level < 256; ++level) {
    double value = level - steps.at(first).value;
    for (int i = first + 1; i <= last; ++i)
      value = ApplyStep(steps.at(i).kind, value, steps.at(i).value);
    if (last + 1 == epilogue.step_count) value = RoundTo(epilogue.out_dtype, value);
    words.at(level / 4) |= static_cast<uint32_t>(RoundTo(DType::kUInt8, value - lowest))
                           << level % 4 * 8;
  }
  const auto zero = static_cast<int>(steps.at(std::exchange(first, last)).value);
  return Concat("TableStep<", zero, ", ", static_cast<int>(lowest), ", ", Join(words, "u, "), "u>");
}

}  // namespace

uint32_t FloatBits(double value) {
  uint32_t bits = 0;
  const auto number = static_cast<float>(value);
  std::memcpy(&bits, &number, sizeof(bits));
  return bits;
}

std::string EpilogueType(const FlatEpilogue& epilogue) {
  std::string output(InfoOf(epilogue.out_dtype).kernel_name);
  int count = epilogue.step_count;
  const StepKind last = count > 0 ? epilogue.steps.at(count - 1).kind : StepKind::kBias;
  if (SizeOf(epilogue.out_dtype) == 2 && (last == StepKind::kRelu || last == StepKind::kRelu6)) {
    output = Concat("Clamped<", output, ", ", last == StepKind::kRelu ? 0 : 6, ">");
    --count;
  }
  std::string text = Concat("FixedEpilogue<", static_cast<int>(epilogue.output), ", ", output);
  for (int i = 0; i < count; ++i) {
    if (const auto table = TakeTable(epilogue, i)) {
      text += ", " + *table;
      continue;
    }
    const FlatEpilogue::FlatStep& step = epilogue.steps.at(i);
    const auto kind = static_cast<int>(step.kind);
    text += step.has_operand ? Concat(", TensorStep<", kind, ", ", static_cast<int>(step.role),
                                      ", ", InfoOf(step.dtype).kernel_name, ">")
                             : Concat(", NumberStep<", kind, ", ", FloatBits(step.value), "u>");
  }
  return text + ">";
}

}  // namespace tvm_cudnn
