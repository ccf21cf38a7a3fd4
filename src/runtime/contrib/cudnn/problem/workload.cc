#include "problem/text_form.h"
#include "support/files.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostLayers = 100000;

// A '#' inside a word, as in name=conv#2, must not hide the keys after it.
std::string_view WithoutComment(std::string_view line) {
  size_t sign = line.find('#');
  while (sign != std::string_view::npos && sign > 0 && !Trim(line.substr(sign - 1, 1)).empty()) {
    sign = line.find('#', sign + 1);
  }
  return Trim(line.substr(0, sign));
}

// Lines end in LF, CR LF or CR.
std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.substr(0, 2) == "\r\n" ? 2 : 1);
  return line;
}

Layer ParseLayer(std::string_view line) {
  constexpr std::string_view kLogPrefix = "tvm-cudnn:";
  if (line.substr(0, kLogPrefix.size()) == kLogPrefix) line.remove_prefix(kLogPrefix.size());
  CheckUtf8(line);
  // A name may hold the sign that parts a chain's members.
  std::string labels;
  std::string problem;
  for (const std::string& word : Words(line)) {
    const std::string key = Lower(word.substr(0, word.find('=')));
    (key == "name" || key == "count" ? labels : problem) += word + " ";
  }
  KeyValues values = ParseKeyValues(labels);
  Layer layer;
  if (auto name = values.extract("name")) layer.name = name.mapped();
  if (auto count = values.extract("count")) {
    layer.count = InContext("count", [&] { return ParseInteger(count.mapped()); });
    if (layer.count < 1) throw ValueError("count must be at least 1");
  }
  layer.problem = Problem::Parse(problem);
  return layer;
}

}  // namespace

std::vector<Layer> ParseWorkload(std::string_view text, std::string_view origin) {
  std::vector<std::pair<int, std::string_view>> lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view content = WithoutComment(TakeLine(text));
    if (!content.empty()) lines.emplace_back(number, content);
    if (lines.size() > kMostLayers) {
      throw ValueError(Concat(origin, " holds more than ", kMostLayers, " problems"));
    }
  }
  std::vector<Layer> layers;
  layers.reserve(lines.size());
  for (const auto& line : lines) {
    layers.push_back(
        InContext(Concat(origin, ":", line.first), [&] { return ParseLayer(line.second); }));
  }
  if (layers.empty()) throw ValueError(Concat(origin, " holds no problem"));
  return layers;
}

std::vector<Layer> ReadWorkload(const std::string& path) {
  return ParseWorkload(ReadTextFile(path), path);
}

}  // namespace tvm_cudnn
