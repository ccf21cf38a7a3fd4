#ifndef TVM_CUDNN_PROBLEM_TEXT_FORM_H_
#define TVM_CUDNN_PROBLEM_TEXT_FORM_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

using KeyValues = std::map<std::string, std::string>;

/// Space around a joining sign, as in "n = 1" or "bias + relu", does not end a word.
std::vector<std::string> Words(std::string_view text);

/// Splits "key=value ...", with keys in lower case. Throws ValueError.
KeyValues ParseKeyValues(std::string_view text);

/// "size=8 filter=3" is 1-D, and "size=8 filter=3x3" or "size=8 filter=3 layout=NHWC" is 2-D.
size_t RankOf(const KeyValues& values);

/// Reads the fields of a problem with `rank` spatial axes, and gives the other fields their
/// defaults. It neither validates nor asks for the required fields.
Problem ReadFields(const KeyValues& values, size_t rank);

/// Reads `pad` again, since "same" depends on the size, the filter, the stride and the dilation.
void ReadPadding(const KeyValues& values, Problem& problem);

/// A complete and valid problem.
Problem ProblemFrom(const KeyValues& values);

/// The text of a member's own fields, without its place in a chain.
std::string MemberText(const Problem& member);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_TEXT_FORM_H_
