#include "settings/plan_id.h"

#include <algorithm>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kClassicAlgorithms = 8;

template <typename Names>
bool IsAmong(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// As an id prints it, so "07" is none.
bool IsNumber(std::string_view text) {
  return !text.empty() && text.size() < 10 && (text == "0" || text.front() != '0') &&
         text.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

bool HasEngine(std::string_view backend, const std::string& engine) {
  if (backend == "kernels") return IsAmong(kKernelNames, engine);
  if (backend == kMembers) return engine == "cut";
  if (backend == "reference") return engine == "float64";
  return IsNumber(engine) && (backend != "classic" || ParseInteger(engine) < kClassicAlgorithms);
}

bool MayHaveKnob(std::string_view backend, std::string_view knob) {
  if (backend == "graph") return knob.substr(0, 1) == "k" && IsNumber(knob.substr(1));
  if (backend == kMembers) return knob.substr(0, 1) == "m" && IsNumber(knob.substr(1));
  return backend == "classic" ? knob == "tensor_ops" : backend != "reference";
}

std::string ParseBackendName(std::string_view text) {
  return std::string(kBackendNames.at(ParseName<size_t>(text, kBackendNames)));
}

PlanId PlanId::Parse(std::string_view text) {
  constexpr size_t kLongestId = 1024;
  if (text.size() > kLongestId) {
    throw ValueError(Concat(Quote(text), " is longer than ", kLongestId, " bytes"));
  }
  PlanId id;
  id.rewrites = Split(Lower(text), '/');
  const std::vector<std::string> parts = Split(id.rewrites.back(), ':');
  id.rewrites.pop_back();
  if (parts.size() < 2 || parts.size() > 3 || parts[1].empty()) {
    throw ValueError(Quote(text) + " is not a plan id: [rewrite/]backend:engine[:knob=value,...]");
  }
  id.backend = ParseBackendName(parts[0]);
  id.engine = parts[1];
  if (parts.size() == 2) return id;
  for (const std::string& knob : Split(parts[2], ',')) {
    const std::vector<std::string> sides = Split(knob, '=');
    if (sides.size() != 2) throw ValueError("expected knob=value, found " + Quote(knob));
    if (!id.knobs.emplace(sides[0], ParseInteger(sides[1])).second) {
      throw ValueError(Concat("the knob ", Quote(sides[0]), " is given twice"));
    }
  }
  return id;
}

std::string PlanId::ToString() const {
  std::string text;
  for (const std::string& rewrite : rewrites) text += rewrite + "/";
  text += backend + ":" + engine;
  char separator = ':';
  for (const auto& [name, value] : knobs) {
    text += separator + name + "=" + std::to_string(value);
    separator = ',';
  }
  return text;
}

}  // namespace tvm_cudnn
