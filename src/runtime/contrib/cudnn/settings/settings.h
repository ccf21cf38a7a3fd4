#ifndef TVM_CUDNN_SETTINGS_SETTINGS_H_
#define TVM_CUDNN_SETTINGS_SETTINGS_H_

#include <set>
#include <string>
#include <string_view>

#include "settings/plan_id.h"
#include "tvm_cudnn/settings.h"

namespace tvm_cudnn {

/// kAuto leaves the choice to the version gates.
enum class Toggle { kAuto, kOn, kOff };
enum class HeuristicMode { kA, kB };
enum class StoreMode { kReadWrite, kReadOnly, kOff, kRequire };
enum class LogLevel { kWarning, kInfo, kDebug };

inline bool IsOn(Toggle toggle, bool by_version) {
  return toggle == Toggle::kAuto ? by_version : toggle == Toggle::kOn;
}

struct BackendSet {
  bool Contains(const std::string& name) const {
    return only.empty() || only.count(name) != 0 || name == kMembers;
  }

  std::set<std::string> only;
};

/// Defaults, ranges and help are declared in settings.cc.
struct Settings {
  static Settings Defaults();
  static Settings FromEnvironment();

  /// Throws ValueError.
  Settings With(const SettingValues& changes) const;
  SettingValues Values() const;

  /// The settings that decide which plans are allowed, where they differ from their defaults.
  std::string PlanKey() const;

  void Log(LogLevel level, std::string_view message) const;

  bool autotune;
  int tuning_budget_ms;
  BackendSet backends;
  bool rewrites;
  HeuristicMode heuristic_mode;
  Toggle runtime_fusion;
  Toggle tensor_ops;
  Toggle allow_tf32;
  Toggle winograd_nonfused;
  bool deterministic;
  bool reduced_precision;
  bool verify;
  int workspace_limit_mb;
  std::string plan;
  bool honor_algo;
  std::string plan_dir;
  StoreMode plan_store;
  int cached_plans;
  std::string denylist;
  LogLevel log;
};

inline int64_t WorkspaceLimit(const Settings& settings) {
  return int64_t{settings.workspace_limit_mb} << 20;
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SETTINGS_SETTINGS_H_
