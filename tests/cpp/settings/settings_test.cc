#include "settings/settings.h"

#include <cstdlib>
#include <future>

#include "helpers.h"

namespace tvm_cudnn {
namespace {

// A value other than the default, for every setting.
const SettingValues kInKey = {
    {"backends", "classic,graph"}, {"rewrites", "false"},     {"heuristic_mode", "b"},
    {"runtime_fusion", "false"},   {"tensor_ops", "false"},   {"allow_tf32", "false"},
    {"winograd_nonfused", "true"}, {"deterministic", "true"}, {"reduced_precision", "true"},
    {"workspace_limit_mb", "0"},
};
const SettingValues kOutsideKey = {
    {"autotune", "false"},     {"tuning_budget_ms", "5"},   {"verify", "false"},
    {"plan", "graph:1:k2=3"},  {"honor_algo", "false"},     {"plan_dir", "/plans"},
    {"plan_store", "require"}, {"denylist", "/rules.json"}, {"log", "debug"},
    {"cached_plans", "3"},
};

class Variable {
 public:
  Variable(std::string name, const std::string& value) : name_(std::move(name)) {
    if (const char* before = std::getenv(name_.c_str())) before_ = before;
    setenv(name_.c_str(), value.c_str(), 1);
  }
  ~Variable() { before_ ? setenv(name_.c_str(), before_->c_str(), 1) : unsetenv(name_.c_str()); }

 private:
  std::string name_;
  std::optional<std::string> before_;
};

Settings With(const std::string& name, const std::string& value) {
  return Settings::Defaults().With({{name, value}});
}

TEST(Settings, OnlyThoseThatChangeWhichPlansAreAllowedAreInThePlanKey) {
  EXPECT_EQ(kInKey.size() + kOutsideKey.size(), DescribeSettings().size());
  for (const auto& [name, value] : kInKey) {
    EXPECT_THAT(With(name, value).PlanKey(), AllOf(testing::StartsWith(name), HasSubstr(value)));
  }
  EXPECT_EQ(Settings::Defaults().With(kOutsideKey).PlanKey(), "");
}

TEST(Settings, EachIsAnEnvironmentVariable) {
  for (const SettingValues& values : {kInKey, kOutsideKey}) {
    for (const auto& [name, value] : values) {
      std::string upper = "TVM_CUDNN_" + name;
      for (char& c : upper) c = static_cast<char>(std::toupper(c));
      const Variable variable(upper, value);
      EXPECT_EQ(Settings::FromEnvironment().Values().at(name), value);
    }
  }
}

TEST(Settings, ABadVariableIsNamedWithItsValidValues) {
  const Variable variable("TVM_CUDNN_PLAN_STORE", "maybe");
  EXPECT_EQ(MessageOf<ValueError>(Settings::FromEnvironment),
            "TVM_CUDNN_PLAN_STORE cannot be 'maybe'; its valid values are read_write, read_only, "
            "off, require");
}

TEST(Settings, ValuesThatCouldBeMisreadAreErrors) {
  for (const char* number : {"1,024", "1.5", "1e3", "64MB", "-1", "0x10", "2147483648", ""}) {
    EXPECT_ERROR(ValueError, With("workspace_limit_mb", number), "whole numbers");
  }
  EXPECT_ERROR(ValueError, With("verify", "no"), "true, false");
  EXPECT_ERROR(ValueError, With("backends", "graph,cudnn"), "classic, gemm, graph");
  EXPECT_ERROR(ValueError, With("plan", "56"), "not a plan id");
  EXPECT_ERROR(ValueError, With("plan", "graph:1:k2=1,k2=3"), "twice");
  EXPECT_ERROR(ValueError, With("determinstic", "true"), "unknown setting 'determinstic'");
}

TEST(Settings, SpellingDoesNotChangeThePlanKey) {
  EXPECT_EQ(With("backends", " Graph , CLASSIC ").PlanKey(), "backends=classic,graph");
  EXPECT_EQ(With("tensor_ops", "0").PlanKey(), "tensor_ops=false");
  EXPECT_EQ(With("deterministic", "False").PlanKey(), "");
}

TEST(Settings, PlansAreStoredInTheXdgCacheByDefault) {
  const Variable home("HOME", "/home/ada");
  const Variable unset("XDG_CACHE_HOME", "");
  EXPECT_EQ(With("plan_dir", "none").plan_dir, "/home/ada/.cache/tvm-cudnn");
  EXPECT_EQ(With("plan_dir", "~").plan_dir, "/home/ada");
  const Variable cache("XDG_CACHE_HOME", "/cache");
  EXPECT_EQ(With("plan_dir", "none").plan_dir, "/cache/tvm-cudnn");
}

TEST(Settings, AQuotedPathIsNotTakenForARelativeOne) {
  EXPECT_ERROR(ValueError, With("plan_dir", "\"/plans\""), "leave out the quotes");
}

TEST(Settings, AScopeReadsTheDenylistOnlyIfItNamesIt) {
  const TemporaryFolder folder;
  const SettingValues named = {{"denylist", folder / "rules.json"}};
  WriteFile(folder / "rules.json", "[]");
  const ScopedSettings outer(named);
  WriteFile(folder / "rules.json", "[");
  EXPECT_NO_THROW(ScopedSettings(SettingValues{{"verify", "false"}}));
  EXPECT_THROW(const ScopedSettings inner(named), ValueError);
}

TEST(Settings, ScopesNestAndStayOnTheirThread) {
  const auto budget = [] { return CurrentSettings().at("tuning_budget_ms"); };
  const std::string before = budget();
  {
    const ScopedSettings outer(SettingValues{{"tuning_budget_ms", "7"}});
    {
      const ScopedSettings inner(SettingValues{{"tuning_budget_ms", "8"}});
      EXPECT_EQ(budget(), "8");
    }
    EXPECT_EQ(budget(), "7");
    EXPECT_EQ(std::async(std::launch::async, budget).get(), before);
  }
  EXPECT_EQ(budget(), before);
}

TEST(Settings, ConfigureChangesNothingIfOneValueIsBad) {
  const SettingValues before = CurrentSettings();
  EXPECT_THROW(Configure({{"autotune", "false"}, {"verify", "perhaps"}}), ValueError);
  EXPECT_EQ(CurrentSettings(), before);
}

}  // namespace
}  // namespace tvm_cudnn
