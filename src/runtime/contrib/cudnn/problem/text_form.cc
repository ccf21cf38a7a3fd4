#include "problem/text_form.h"

#include <algorithm>

#include "problem/fields.h"
#include "problem/tensor.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kLongestLine = 4096;

void CheckOperandsExist(const KeyValues& values, const Problem& problem) {
  for (const auto& [key, value] : values) {
    if (const Field& field = FindField(key); field.LacksOperand(problem)) {
      const bool is_epilogues = IsPerChannel(*field.operand) || field.operand == Role::kResidual;
      throw ValueError(Concat(key, " is given, but ",
                              is_epilogues ? "the epilogue reads" : "there is", " no ",
                              Name(*field.operand)));
    }
  }
}

}  // namespace

size_t RankOf(const KeyValues& values) {
  for (const char* key : {"size", "filter", "stride", "pad", "dilation"}) {
    const auto found = values.find(key);
    const size_t axes = found == values.end() ? 1 : AxesOf(found->second).size();
    if (axes > 3) throw ValueError(Concat(key, ": a convolution has 1 to 3 spatial axes"));
    if (axes > 1) return axes;
  }
  const auto layout = values.find("layout");
  return layout == values.end() ? 1 : std::clamp<size_t>(layout->second.size(), 3, 5) - 2;
}

std::vector<std::string> Words(std::string_view text) {
  std::istringstream in{std::string(text)};
  std::vector<std::string> words;
  const auto is_among = [](char c, std::string_view signs) {
    return signs.find(c) != std::string_view::npos;
  };
  const auto continues_axes = [&](const std::string& word) {
    const std::string& last = words.back();
    const size_t sign = last.rfind(kTimesSign);
    const bool ends_in_sign = sign != std::string::npos && sign + kTimesSign.size() == last.size();
    return word.find('=') == std::string::npos && (ends_in_sign || word.rfind(kTimesSign, 0) == 0);
  };
  for (std::string word; in >> word;) {
    if (!words.empty() && (is_among(words.back().back(), "=+:(") || is_among(word[0], "=+:()") ||
                           continues_axes(word))) {
      words.back() += word;
    } else {
      words.push_back(word);
    }
  }
  return words;
}

KeyValues ParseKeyValues(std::string_view text) {
  if (text.size() > kLongestLine) {
    throw ValueError(Concat(Quote(text), " is longer than ", kLongestLine, " bytes"));
  }
  KeyValues values;
  for (const std::string& word : Words(text)) {
    const size_t sign = word.find('=');
    if (sign == std::string::npos || sign != word.rfind('=') || sign + 1 == word.size()) {
      throw ValueError("expected key=value, found " + Quote(word));
    }
    const std::string key = Lower(word.substr(0, sign));
    if (!values.emplace(key, word.substr(sign + 1)).second) {
      throw ValueError(Quote(key) + " is given twice");
    }
  }
  return values;
}

Problem ReadFields(const KeyValues& values, size_t rank) {
  for (const auto& [key, value] : values) FindField(key);
  Problem problem;
  problem.size.assign(rank, 1);
  problem.filter.assign(rank, 1);
  for (const Field& field : Fields()) {
    if (const auto given = values.find(field.key); given != values.end()) {
      InContext(field.key, [&] { field.read(problem, given->second); });
    } else if (field.presence == Field::kPrinted || field.presence == Field::kOptional) {
      field.read(problem, field.fallback(problem));
    }
  }
  ReadPadding(values, problem);
  return problem;
}

void ReadPadding(const KeyValues& values, Problem& problem) {
  if (const auto pad = values.find("pad"); pad != values.end()) {
    FindField("pad").read(problem, pad->second);
  }
}

Problem ProblemFrom(const KeyValues& values) {
  Problem problem = ReadFields(values, RankOf(values));
  for (const Field& field : Fields()) {
    if (field.presence == Field::kRequired && values.count(field.key) == 0) {
      throw ValueError(field.key + " is missing: a problem needs n, c, k, size and filter");
    }
  }
  CheckOperandsExist(values, problem);
  problem.Validate();
  return problem;
}

std::string MemberText(const Problem& member) {
  std::vector<std::string> words;
  for (const Field& field : Fields()) {
    const std::string value = field.write(member);
    if (field.presence <= Field::kPrinted || value != field.fallback(member)) {
      words.push_back(field.key + "=" + value);
    }
  }
  return Join(words, " ");
}

}  // namespace tvm_cudnn
