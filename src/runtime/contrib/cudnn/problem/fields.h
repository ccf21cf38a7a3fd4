#ifndef TVM_CUDNN_PROBLEM_FIELDS_H_
#define TVM_CUDNN_PROBLEM_FIELDS_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

inline constexpr std::array<std::string_view, 2> kBooleans = {"false", "true"};

/// One key of the text form. Parsing, printing, equality and denylist rules all go through these.
struct Field {
  enum Presence {
    kRequired,
    kPrinted,   // Always printed, and read from `fallback` when left out.
    kOptional,  // Printed only when it differs from `fallback`.
    kFormat,    // Likewise, and `fallback` works only on a valid problem.
  };

  /// Whether the key is about an operand that the problem does not have.
  bool LacksOperand(const Problem& problem) const;

  std::string key;
  Presence presence;
  /// Expects the rank, and the fields before this one, to be set.
  std::function<void(Problem&, std::string_view)> read;
  std::function<std::string(const Problem&)> write;
  /// The value when the key is left out. Null for a required field.
  std::function<std::string(const Problem&)> fallback = nullptr;
  std::optional<Role> operand = std::nullopt;  // Set for kFormat.
};

inline constexpr std::string_view kTimesSign = "\xC3\x97";

/// The parts of "56x56", between which the multiplication sign may stand too.
std::vector<std::string> AxesOf(std::string_view text);

const std::vector<Field>& Fields();

/// Throws ValueError for an unknown key.
const Field& FindField(std::string_view key);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_FIELDS_H_
