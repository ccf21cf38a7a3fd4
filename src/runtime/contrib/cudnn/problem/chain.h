#ifndef TVM_CUDNN_PROBLEM_CHAIN_H_
#define TVM_CUDNN_PROBLEM_CHAIN_H_

#include <optional>
#include <string>
#include <vector>

#include "problem/tensor.h"

namespace tvm_cudnn {

inline constexpr size_t kMostMembers = 64;

inline size_t MemberCount(const Problem& problem) { return problem.earlier.size() + 1; }

inline const Problem& MemberOf(const Problem& problem, size_t member) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a member lives as long as its chain.
  return member < problem.earlier.size() ? problem.earlier[member] : problem;
}

inline Problem& MemberOf(Problem& problem, size_t member) {
  return member < problem.earlier.size() ? problem.earlier[member] : problem;
}

/// Whether it is a chain, or does more to x or y than a library's plan can.
inline bool IsComposite(const Problem& problem) {
  return !problem.earlier.empty() || ChangesInput(problem) || IsResampled(problem) ||
         problem.statistics != Statistics::kNone;
}

/// The result, or the chain's input, that a member reads as this operand. Nothing if it is the
/// call's own.
std::optional<Operand> SourceOf(const Problem& problem, Operand operand);

/// Whether the caller gets it.
bool IsOutput(const Problem& problem, Operand operand);

/// A call's tensors, in order: what each member reads, and then the outputs.
std::vector<Operand> OperandsOf(const Problem& problem);

inline TensorDesc Describe(const Problem& problem, Operand operand) {
  return Describe(MemberOf(problem, operand.member), operand.role);
}

/// "w", or in a chain "member 2's w".
std::string NameIn(const Problem& problem, Operand operand);

/// Whether all its operands are.
bool IsPlain(const Problem& problem);

/// Neighbouring members as a problem of their own. What they read from others becomes an operand,
/// and what others read from them an output. Each but the first must read the one before it.
Problem PartOf(const Problem& chain, size_t first, size_t count);

/// Gives each operand that has a source that source's address.
void Link(const Problem& problem, Operands& operands);

/// Validate's checks of how the members fit together.
void CheckLinks(const Problem& chain);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_CHAIN_H_
