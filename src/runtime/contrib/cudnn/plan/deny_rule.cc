#include "plan/deny_rule.h"

#include "settings/versions.h"
#include "support/json.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int kFormat = 1;
constexpr int kHighestMajor = 49;
constexpr size_t kMostRules = 10000;

enum class Key {
  kReason,
  kProblem,
  kComputeCapability,
  kCudnn,
  kCublas,
  kPlan,
  kBackend,
  kEngine,
  kAlgorithm,
  kKnobs,
  kTensorOps,
  kUnevenPadding,
  kDeterministic,
  kMinElements,
};
constexpr std::array<std::string_view, 14> kKeys = {
    "reason",        "problem",     "compute_capability", "cudnn", "cublas",     "plan",
    "backend",       "engine",      "algorithm",          "knobs", "tensor_ops", "uneven_padding",
    "deterministic", "min_elements"};

std::string TextOrInteger(const json::Value& value) {
  return json::IsText(value) ? Lower(Trim(json::Text(value))) : Concat(json::Integer(value));
}

// `rest` stands for the parts that are left out, so that "9.1" can cover 9.1.0 to 9.1.999.
Version ReadVersion(const json::Value& value, int rest) {
  // As JSON numbers, 9.1 and 9.10 would be the same.
  if (value.as<double>()) throw ValueError("write the version in quotes, such as \"9.1\"");
  const std::string text = TextOrInteger(value);
  const bool packed = text.size() >= 4 && text.size() <= 6 && text.find('.') == std::string::npos;
  const Version version = packed ? UnpackVersion(ParseInteger(text)) : ParseVersion(text, rest);
  // "90" for sm_90 would be a rule that never matches.
  if (version[0] < 0 || version[0] > kHighestMajor) {
    throw ValueError(Quote(text) + " is not a version such as \"9.0\"");
  }
  return version;
}

VersionRange ReadRange(const json::Value& value) {
  VersionRange range;
  const int most = range.highest[0];
  if (!json::IsObject(value)) return {ReadVersion(value, 0), ReadVersion(value, most)};
  for (const auto& [key, bound] : json::Members(value)) {
    if (ParseName<bool>(key, std::array<std::string_view, 2>{"min", "max"})) {
      range.highest = ReadVersion(bound, most);
    } else {
      range.lowest = ReadVersion(bound, 0);
    }
  }
  if (range.highest < range.lowest) throw ValueError("min is above max");
  return range;
}

KeyValues ReadProblem(const json::Value& value) {
  KeyValues values = ParseKeyValues(json::Text(value));
  ReadFields(values, RankOf(values));
  return values;
}

bool IsEmpty(const json::Value& value) {
  return json::IsText(value) ? Trim(json::Text(value)).empty()
                             : json::IsObject(value) && json::Members(value).empty();
}

void ReadMember(DenyRule& rule, Key key, const json::Value& value) {
  if (IsEmpty(value)) throw ValueError("it is empty");
  switch (key) {
    case Key::kReason:
      rule.reason = Trim(json::Text(value));
      break;
    case Key::kProblem:
      rule.problem = ReadProblem(value);
      break;
    case Key::kComputeCapability:
      rule.compute_capability = ReadRange(value);
      break;
    case Key::kCudnn:
      rule.cudnn = ReadRange(value);
      break;
    case Key::kCublas:
      rule.cublas = ReadRange(value);
      break;
    case Key::kPlan:
      rule.plan = PlanId::Parse(json::Text(value)).ToString();
      break;
    case Key::kBackend:
      rule.backend = ParseBackendName(json::Text(value));
      break;
    case Key::kEngine:
    case Key::kAlgorithm:
      if (rule.engine) throw ValueError("give either engine or algorithm");
      rule.engine = TextOrInteger(value);
      if (key == Key::kAlgorithm) rule.engine = Concat(ParseInteger(*rule.engine));
      break;
    case Key::kKnobs:
      for (const auto& [name, knob] : json::Members(value)) {
        rule.knobs[Lower(Trim(name))] = json::Integer(knob);
      }
      break;
    case Key::kTensorOps:
      rule.tensor_ops = json::Boolean(value);
      break;
    case Key::kUnevenPadding:
      rule.uneven_padding = json::Boolean(value);
      break;
    case Key::kDeterministic:
      rule.deterministic = json::Boolean(value);
      break;
    case Key::kMinElements:
      rule.min_elements = json::Integer(value);
      break;
  }
}

DenyRule ReadRule(const json::Value& object) {
  DenyRule rule;
  const auto members = json::Members(object);
  for (const auto& member : members) {
    const auto key = ParseName<Key>(member.first, kKeys);
    InContext(member.first, [&] { ReadMember(rule, key, member.second); });
    if (key == Key::kAlgorithm && !rule.backend) rule.backend = "classic";
  }
  if (rule.reason.empty()) throw ValueError("it needs a \"reason\"");
  if (members.size() == 1) throw ValueError("it has no condition, so it would deny every plan");
  if (rule.plan && !rule.backend) rule.backend = PlanId::Parse(*rule.plan).backend;
  return rule;
}

// A file is {"format": 1, "rules": [...]}, a list of rules, or a single rule.
std::vector<json::Value> RulesOf(const json::Value& file) {
  if (json::IsArray(file)) return json::Items(file);
  std::optional<json::Value> rules;
  std::optional<std::string> other;
  for (const auto& [name, value] : json::Members(file)) {
    const std::string key = Lower(Trim(name));
    if (key == "rules") {
      rules = value;
    } else if (key != "format") {
      other = name;
    } else if (InContext(key, [&value = value] { return json::Integer(value); }) != kFormat) {
      throw ValueError(
          Concat("it has format ", json::Integer(value), "; this release reads ", kFormat));
    }
  }
  if (!rules) return {file};
  if (other) throw ValueError(Quote(*other) + " is not one of format, rules");
  return InContext("rules", [&] { return json::Items(*rules); });
}

}  // namespace

std::vector<DenyRule> ParseDenyRules(std::string_view text, std::string_view origin) {
  return InContext(origin, [&] {
    const std::vector<json::Value> items = RulesOf(json::Parse(text));
    if (items.size() > kMostRules) throw ValueError(Concat("more than ", kMostRules, " rules"));
    std::vector<DenyRule> rules;
    rules.reserve(items.size());
    for (const json::Value& rule : items) {
      rules.push_back(InContext(Concat("rule ", rules.size() + 1), [&] { return ReadRule(rule); }));
    }
    return rules;
  });
}

std::string RuleToPaste(const Problem& problem, const Environment& environment,
                        const std::string& plan, const std::string& reason) {
  const Version& capability = environment.compute_capability;
  return json::Compact(json::Object{
      {"reason", reason},
      {"problem", MemberText(problem)},
      {"compute_capability", Concat(capability[0], ".", capability[1])},
      {"cudnn", VersionText(environment.cudnn)},
      {"plan", plan},
  });
}

}  // namespace tvm_cudnn
