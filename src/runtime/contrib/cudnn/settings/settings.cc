#include "settings/settings.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <istream>

#include "settings/plan_id.h"
#include "support/text.h"

// dmlc's logging macros would clash with those of other headers, so it comes last, and only here.
#define DMLC_LOG_STACK_TRACE 0
#include <dmlc/parameter.h>

namespace tvm_cudnn {
namespace {

template <size_t N>
using Names = std::array<std::string_view, N>;

constexpr Names<3> NamesOf(Toggle /*unused*/) { return {"auto", "true", "false"}; }
constexpr Names<2> NamesOf(HeuristicMode /*unused*/) { return {"a", "b"}; }
constexpr Names<3> NamesOf(LogLevel /*unused*/) { return {"warning", "info", "debug"}; }
constexpr Names<4> NamesOf(StoreMode /*unused*/) {
  return {"read_write", "read_only", "off", "require"};
}

std::string RestOf(std::istream& in) { return {std::istreambuf_iterator<char>(in), {}}; }

}  // namespace

// dmlc reads and prints fields of our own types through these.
template <typename Enum, typename = decltype(NamesOf(Enum()))>
std::istream& operator>>(std::istream& in, Enum& value) {
  std::string text = RestOf(in);
  if (std::is_same_v<Enum, Toggle> && (text == "1" || text == "0")) {
    text = text == "1" ? "true" : "false";
  }
  value = ParseName<Enum>(text, NamesOf(value));
  return in;
}

template <typename Enum, typename = decltype(NamesOf(Enum()))>
std::ostream& operator<<(std::ostream& out, Enum value) {
  return out << NamesOf(value).at(static_cast<size_t>(value));
}

std::istream& operator>>(std::istream& in, BackendSet& backends) {
  const std::string text = Lower(RestOf(in));
  backends = {};
  if (text == "all") return in;
  for (const std::string& name : Split(text, ',')) backends.only.insert(ParseBackendName(name));
  return in;
}

std::ostream& operator<<(std::ostream& out, const BackendSet& backends) {
  return out << (backends.only.empty() ? "all" : Join(backends.only, ","));
}

}  // namespace tvm_cudnn

namespace dmlc {
DMLC_DECLARE_TYPE_NAME(tvm_cudnn::Toggle,
                       tvm_cudnn::Join(tvm_cudnn::NamesOf(tvm_cudnn::Toggle()), ", "));
DMLC_DECLARE_TYPE_NAME(tvm_cudnn::HeuristicMode,
                       tvm_cudnn::Join(tvm_cudnn::NamesOf(tvm_cudnn::HeuristicMode()), ", "));
DMLC_DECLARE_TYPE_NAME(tvm_cudnn::StoreMode,
                       tvm_cudnn::Join(tvm_cudnn::NamesOf(tvm_cudnn::StoreMode()), ", "));
DMLC_DECLARE_TYPE_NAME(tvm_cudnn::LogLevel,
                       tvm_cudnn::Join(tvm_cudnn::NamesOf(tvm_cudnn::LogLevel()), ", "));
DMLC_DECLARE_TYPE_NAME(tvm_cudnn::BackendSet, "all, or a comma-separated list from " +
                                                  tvm_cudnn::Join(tvm_cudnn::kBackendNames, ", "));
}  // namespace dmlc

namespace tvm_cudnn {
namespace {

struct Declared : Settings, dmlc::Parameter<Declared> {
  explicit Declared(const Settings& settings = {}) : Settings(settings) {}

  DMLC_DECLARE_PARAMETER(Declared) {
    DMLC_DECLARE_FIELD(autotune).set_default(true).describe(
        "Time the candidates. False takes a stored plan, else the first that works.");
    DMLC_DECLARE_FIELD(tuning_budget_ms)
        .set_default(2000)
        .set_lower_bound(0)
        .describe("Start no further candidate for a problem after this long.");
    DMLC_DECLARE_FIELD(backends).set_default({}).describe("The backends that may offer plans.");
    DMLC_DECLARE_FIELD(rewrites).set_default(true).describe(
        "Let rewrites compete. False keeps them for problems that have no other plan.");
    DMLC_DECLARE_FIELD(heuristic_mode)
        .set_default(HeuristicMode::kA)
        .describe("The cuDNN heuristic that lists engines.");
    DMLC_DECLARE_FIELD(runtime_fusion)
        .set_default(Toggle::kAuto)
        .describe("Allow cuDNN engines that compile at run time.");
    DMLC_DECLARE_FIELD(tensor_ops).set_default(Toggle::kAuto).describe("Allow tensor cores.");
    DMLC_DECLARE_FIELD(allow_tf32)
        .set_default(Toggle::kAuto)
        .describe("Allow tensor cores for float32, which round its inputs to TF32.");
    DMLC_DECLARE_FIELD(winograd_nonfused)
        .set_default(Toggle::kAuto)
        .describe("Allow non-fused Winograd engines.");
    DMLC_DECLARE_FIELD(deterministic)
        .set_default(false)
        .describe("Use deterministic engines, chosen without timing.");
    DMLC_DECLARE_FIELD(reduced_precision)
        .set_default(false)
        .describe(
            "Allow engines that down-convert inputs, or reduce below the accumulator's precision.");
    DMLC_DECLARE_FIELD(verify).set_default(true).describe(
        "Check a plan against a float64 computation before it is used.");
    DMLC_DECLARE_FIELD(workspace_limit_mb)
        .set_default(1024)
        .set_lower_bound(0)
        .describe("The most scratch memory that a plan may need, in MiB.");
    DMLC_DECLARE_FIELD(plan).set_default("").describe(
        "Force the plan with this id, as explain prints it.");
    DMLC_DECLARE_FIELD(honor_algo)
        .set_default(true)
        .describe("Let tvm.contrib.cudnn.* calls choose their algorithm.");
    DMLC_DECLARE_FIELD(plan_dir).set_default("").describe(
        "Where plans are stored. By default, tvm-cudnn in the XDG cache folder.");
    DMLC_DECLARE_FIELD(plan_store)
        .set_default(StoreMode::kReadWrite)
        .describe(
            "How the plan store is used. With require, a problem that is not in it is an error.");
    DMLC_DECLARE_FIELD(cached_plans)
        .set_default(4096)
        .set_lower_bound(0)
        .describe("How many plans stay in memory. The latest always does.");
    DMLC_DECLARE_FIELD(denylist).set_default("").describe(
        "A JSON file of rules, added to the built-in ones.");
    DMLC_DECLARE_FIELD(log)
        .set_default(LogLevel::kWarning)
        .describe("What to print to standard error.");
  }
};

// Not DMLC_REGISTER_PARAMETER: its manager dies at exit, when other threads may still need it.
dmlc::parameter::ParamManager* Declared::__MANAGER__() {
  static auto* const singleton = new dmlc::parameter::ParamManagerSingleton<Declared>("Settings");
  return &singleton->manager;
}

// Any other setting is part of a stored plan's key.
constexpr Names<10> kOutsidePlanKey = {
    "autotune", "tuning_budget_ms", "verify",       "plan",     "honor_algo",
    "plan_dir", "plan_store",       "cached_plans", "denylist", "log"};

std::string ValidValues(const dmlc::ParamFieldInfo& field) {
  if (field.type == "boolean") return "true, false";
  if (field.type == "int") return "whole numbers from 0 to 2147483647";
  return field.type == "string" ? "text" : field.type;
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(Trim(value));
}

// Pins a path, so that a later change of the working folder does not move it.
void Anchor(std::string& path) {
  if (path == "~" || path.rfind("~/", 0) == 0) path.replace(0, 1, Variable("HOME"));
  if (!path.empty()) path = std::filesystem::absolute(path).string();
}

void Assign(Declared& settings, const dmlc::ParamFieldInfo& field, std::string_view text,
            std::string_view shown_name) {
  constexpr size_t kLongestValue = 4096;
  if (text.size() > kLongestValue || text.find('\0') != std::string_view::npos) {
    throw ValueError(Concat(shown_name, " cannot be ", Quote(text), ": a value has at most ",
                            kLongestValue, " bytes, and no null byte"));
  }
  std::string value(Trim(text));
  // Docker's env files pass quotes on, and a path would then name a folder that starts with one.
  if (value.find_first_of("\"'") == 0) {
    throw ValueError(Concat(shown_name, " cannot be ", Quote(text), ": leave out the quotes"));
  }
  if (field.type == "string" && Lower(value) == "none") value.clear();
  try {
    settings.UpdateAllowUnknown(SettingValues{{field.name, value}});
  } catch (const std::exception&) {
    throw ValueError(Concat(shown_name, " cannot be ", Quote(text), "; its valid values are ",
                            ValidValues(field)));
  }
  if (!settings.plan.empty()) {
    settings.plan = InContext(shown_name, [&] { return PlanId::Parse(settings.plan).ToString(); });
  }
  Anchor(settings.plan_dir);
  Anchor(settings.denylist);
}

dmlc::ParamFieldInfo FindSetting(const std::string& name) {
  std::vector<std::string> names;
  for (const dmlc::ParamFieldInfo& field : Declared::__FIELDS__()) {
    if (field.name == Lower(Trim(name))) return field;
    names.push_back(field.name);
  }
  throw ValueError(
      Concat("unknown setting ", Quote(name), "; the settings are ", Join(names, ", ")));
}

}  // namespace

Settings Settings::Defaults() {
  Declared settings;
  settings.Init(SettingValues());
  return std::move(settings);
}

Settings Settings::FromEnvironment() {
  Declared settings(Defaults());
  for (const dmlc::ParamFieldInfo& field : Declared::__FIELDS__()) {
    const std::string variable = "TVM_CUDNN_" + Upper(field.name);
    const std::string text = Variable(variable.c_str());
    if (!text.empty()) Assign(settings, field, text, variable);
  }
  return settings.With({});
}

Settings Settings::With(const SettingValues& changes) const {
  Declared settings(*this);
  for (const auto& [name, text] : changes) Assign(settings, FindSetting(name), text, name);
  if (settings.plan_dir.empty()) {
    const std::string cache = Variable("XDG_CACHE_HOME");
    settings.plan_dir = (cache.empty() ? "~/.cache" : cache) + "/tvm-cudnn";
    Anchor(settings.plan_dir);
  }
  return std::move(settings);
}

SettingValues Settings::Values() const {
  SettingValues values = Declared(*this).__DICT__();
  for (const dmlc::ParamFieldInfo& field : Declared::__FIELDS__()) {
    std::string& value = values[field.name];
    if (field.type == "boolean") value = value == "0" ? "false" : "true";
  }
  return values;
}

std::string Settings::PlanKey() const {
  const SettingValues defaults = Defaults().Values();
  std::vector<std::string> words;
  for (const auto& [name, value] : Values()) {
    const bool outside = std::count(kOutsidePlanKey.begin(), kOutsidePlanKey.end(), name) != 0;
    if (!outside && value != defaults.at(name)) words.push_back(Concat(name, "=", value));
  }
  return Join(words, " ");
}

void Settings::Log(LogLevel level, std::string_view message) const {
  if (level > log) return;
  const char* kind = level == LogLevel::kWarning ? "warning: " : "";
  std::fputs(Concat("tvm-cudnn: ", kind, message, "\n").c_str(), stderr);
}

std::vector<SettingInfo> DescribeSettings() {
  const SettingValues defaults = Settings::Defaults().Values();
  std::vector<SettingInfo> settings;
  for (const dmlc::ParamFieldInfo& field : Declared::__FIELDS__()) {
    settings.push_back(
        {field.name, ValidValues(field), defaults.at(field.name), field.description});
  }
  return settings;
}

}  // namespace tvm_cudnn
