#include "problem/chain.h"

#include <algorithm>

#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

void CheckLink(const Problem& chain, Operand operand, int back) {
  if (back < 1 || static_cast<size_t>(back) > operand.member + 1) {
    throw ValueError(Concat(Name(operand.role), " must come from the input or an earlier member"));
  }
  const std::optional<Operand> source = SourceOf(chain, operand);
  if (!source) return;
  const auto text = [&](Operand each) {
    const TensorDesc tensor = Describe(chain, each);
    return Concat(Name(tensor.dtype), " (", Join(ToLayoutOrder(tensor.dims, chain.layout), ", "),
                  ")");
  };
  if (text(operand) != text(*source)) {
    throw ValueError(Concat(Name(operand.role), " is ", text(operand), ", but ",
                            NameIn(chain, *source), ", which it reads, is ", text(*source)));
  }
  if (!IsPlain(MemberOf(chain, operand.member), operand.role)) {
    throw ValueError(Concat(Name(operand.role), " lies where ", NameIn(chain, *source),
                            " does, so it takes no strides or alignment"));
  }
}

bool IsReadFrom(const Problem& chain, size_t member, size_t first_reader) {
  for (size_t reader = first_reader; reader < MemberCount(chain); ++reader) {
    const Problem& p = MemberOf(chain, reader);
    if (reader == member + p.x_from || reader == member + p.residual_from) return true;
  }
  return false;
}

}  // namespace

std::optional<Operand> SourceOf(const Problem& problem, Operand operand) {
  const Problem& member = MemberOf(problem, operand.member);
  const size_t back = operand.role == Role::kResidual                  ? member.residual_from
                      : operand.role == Role::kX && operand.member > 0 ? member.x_from
                                                                       : 0;
  if (back == 0) return std::nullopt;
  return back > operand.member ? Operand{0, Role::kX} : Operand{operand.member - back, Role::kY};
}

bool IsOutput(const Problem& problem, Operand operand) {
  const Problem& member = MemberOf(problem, operand.member);
  return operand.role == Role::kStatistics ||
         (operand.role == OutputOf(member) && (member.is_output || &member == &problem));
}

std::vector<Operand> OperandsOf(const Problem& problem) {
  std::vector<Operand> operands;
  std::vector<Operand> outputs;
  for (size_t member = 0; member < MemberCount(problem); ++member) {
    for (const Role role : RolesOf(MemberOf(problem, member))) {
      if (IsOutput(problem, {member, role})) {
        outputs.push_back({member, role});
      } else if (role != OutputOf(problem) && !SourceOf(problem, {member, role})) {
        operands.push_back({member, role});
      }
    }
  }
  operands.insert(operands.end(), outputs.begin(), outputs.end());
  return operands;
}

std::string NameIn(const Problem& problem, Operand operand) {
  const std::string name = NameIn(problem.pass, operand.role);
  return problem.earlier.empty() ? name : Concat("member ", operand.member + 1, "'s ", name);
}

bool IsPlain(const Problem& problem) {
  const std::vector<Operand> operands = OperandsOf(problem);
  return std::all_of(operands.begin(), operands.end(), [&](Operand operand) {
    return IsPlain(MemberOf(problem, operand.member), operand.role);
  });
}

Problem PartOf(const Problem& chain, size_t first, size_t count) {
  std::vector<Problem> members;
  for (size_t i = 0; i < count; ++i) {
    Problem& member = members.emplace_back(MemberOf(chain, first + i));
    member.earlier.clear();
    member.x_from = 1;
    if (static_cast<size_t>(member.residual_from) > i) member.residual_from = 0;
    member.is_output =
        i + 1 < count && (member.is_output || IsReadFrom(chain, first + i, first + count));
  }
  Problem part = std::move(members.back());
  members.pop_back();
  part.earlier = std::move(members);
  return part;
}

void Link(const Problem& problem, Operands& operands) {
  for (size_t member = 0; member < MemberCount(problem); ++member) {
    for (const Role role : {Role::kX, Role::kResidual}) {
      if (const auto source = SourceOf(problem, {member, role})) {
        operands.At({member, role}) = operands.At(*source);
      }
    }
  }
}

void CheckLinks(const Problem& chain) {
  const size_t count = MemberCount(chain);
  if (count > kMostMembers) {
    throw ValueError(Concat("a chain has at most ", kMostMembers, " members"));
  }
  if (count == 1 && chain.x_from == 1 && chain.residual_from == 0) return;
  for (size_t i = 0; i < count; ++i) {
    InContext(Concat("member ", i + 1), [&] {
      const Problem& member = MemberOf(chain, i);
      if (member.pass != Pass::kForward) throw ValueError("a chain's members are forward passes");
      if (member.in_place) throw ValueError("a chain's members are not in place");
      if (HasEmptyInput(member) && member.n != 0) throw ValueError("x has an empty axis");
      if (member.layout != MemberOf(chain, 0).layout ||
          member.rank() != MemberOf(chain, 0).rank()) {
        throw ValueError("its layout is not that of member 1");
      }
      if (i + 1 < count && !member.earlier.empty()) throw ValueError("it is a chain itself");
      CheckLink(chain, {i, Role::kX}, member.x_from);
      if (member.residual_from != 0) {
        if (!HasOperand(member, Role::kResidual)) throw ValueError("its epilogue has no residual");
        if (count == 1) throw ValueError("a lone member's residual is an operand of the call");
        CheckLink(chain, {i, Role::kResidual}, member.residual_from);
      }
      if (IsOutput(chain, {i, Role::kY})) return;
      if (member.statistics != Statistics::kNone) throw ValueError("statistics need output=true");
      if (!IsReadFrom(chain, i, i + 1)) {
        throw ValueError("no member reads its result, and it does not have output=true");
      }
      if (!IsPlain(member, Role::kY))
        throw ValueError("y is no output, so it takes no strides or alignment");
    });
  }
}

}  // namespace tvm_cudnn
