// A problem's text, which has "|" between the members of a chain. Members count from 1, and 0
// stands for the chain's input.
#include <algorithm>

#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/fields.h"
#include "problem/text_form.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

// How many members back the key points, if it is given.
std::optional<int> TakeLink(KeyValues& values, const char* key, size_t member) {
  const auto given = values.extract(key);
  if (!given) return std::nullopt;
  const int64_t source = InContext(key, [&] { return ParseInteger(given.mapped()); });
  if (source < 0 || source > static_cast<int64_t>(member)) {
    throw ValueError(
        Concat(key, "=", source, " is neither 0, the chain's input, nor an earlier member"));
  }
  return static_cast<int>(member + 1 - source);
}

struct Made {
  TensorDesc tensor;
  const Problem* maker;
};

Made MadeBefore(const std::vector<Problem>& members, size_t back) {
  const Problem& maker = back > members.size() ? members.front() : members[members.size() - back];
  return {Describe(maker, back > members.size() ? Role::kX : Role::kY), &maker};
}

Problem ReadMember(KeyValues values, const std::vector<Problem>& before) {
  if (values.empty()) throw ValueError("it is empty: a \"|\" stands only between two members");
  const int x_from = TakeLink(values, "x", before.size()).value_or(1);
  const int residual_from = TakeLink(values, "residual", before.size()).value_or(0);
  const auto output = values.extract("output");
  if (!before.empty()) {
    const auto [x, maker] = MadeBefore(before, x_from);
    values.insert({{"n", Concat(x.dims[0])},
                   {"c", Concat(x.dims[1])},
                   {"size", Join(Dims(x.dims.begin() + 2, x.dims.end()), "x")},
                   {"layout", FindField("layout").write(*maker)},
                   {"dtype", std::string(Name(x.dtype))}});
  }
  Problem member = ProblemFrom(values);
  member.x_from = x_from;
  member.residual_from = residual_from;
  if (residual_from != 0 && values.count("residual_dtype") == 0) {
    member.formats[Role::kResidual].dtype =
        before.empty() ? member.dtype : MadeBefore(before, residual_from).tensor.dtype;
  }
  member.is_output =
      output && InContext("output", [&] { return ParseName<bool>(output.mapped(), kBooleans); });
  return member;
}

}  // namespace

Problem Problem::Parse(std::string_view text) {
  if (text.find('|') == std::string_view::npos) return ProblemFrom(ParseKeyValues(text));
  if (static_cast<size_t>(std::count(text.begin(), text.end(), '|')) >= kMostMembers) {
    throw ValueError(Concat("a chain has at most ", kMostMembers, " members"));
  }
  std::vector<Problem> members;
  for (const std::string& part : Split(text, '|')) {
    members.push_back(InContext(Concat("member ", members.size() + 1),
                                [&] { return ReadMember(ParseKeyValues(part), members); }));
  }
  Problem chain = members.back();
  members.pop_back();
  chain.earlier = std::move(members);
  CheckLinks(chain);
  return chain;
}

std::string Problem::ToString() const {
  std::string text;
  for (size_t i = 0; i <= earlier.size(); ++i) {
    const Problem& member = MemberOf(*this, i);
    text += (i == 0 ? "" : " | ") + MemberText(member);
    if (member.x_from != 1) text += Concat(" x=", i + 1 - member.x_from);
    if (member.residual_from != 0) text += Concat(" residual=", i + 1 - member.residual_from);
    if (member.is_output && i < earlier.size()) text += " output=true";
  }
  return text;
}

}  // namespace tvm_cudnn
