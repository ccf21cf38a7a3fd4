#include "tuning/policy.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "settings/variables.h"
#include "support/bounded_cache.h"
#include "support/files.h"
#include "support/per_process.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

using SharedPolicy = std::shared_ptr<const Policy>;

constexpr size_t kMostPolicies = 1024;

void WarnOfMisspeltVariables(const Policy& policy) {
  for (const auto& [variable, nearest] : MisspeltVariables()) {
    policy.settings.Log(
        LogLevel::kWarning,
        Concat(Quote(variable), " is not a setting, and is ignored. Did you mean ", nearest, "?"));
  }
}

// A block of settings may surround each call, so a file is remarked on once.
void WarnOfIdleRules(const Policy& policy, const std::vector<DenyRule>& rules) {
  struct Remarked {};
  auto& files = PerProcess<BoundedCache<Remarked>>();
  const auto own = std::make_shared<Remarked>();
  if (files.Add(policy.settings.denylist + Digest(policy.rules), own, kMostPolicies) != own) return;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (const auto why = WhyNeverMatches(rules[i])) {
      policy.settings.Log(LogLevel::kWarning, Concat(policy.settings.denylist, ": rule ", i + 1,
                                                     " can never match: ", *why));
    }
  }
}

// Settings outlive a fork, so this is not PerProcess.
class ProcessPolicy {
 public:
  static ProcessPolicy& Get() {
    static auto* const process = [] {
      const auto unlock = [] { Get().mutex_.unlock(); };
      pthread_atfork([] { Get().mutex_.lock(); }, unlock, unlock);
      return new ProcessPolicy;
    }();
    return *process;
  }

  bool Is(const SharedPolicy& policy) const { return policy && policy.get() == address_; }

  SharedPolicy Load() {
    if (address_ == nullptr) {
      const SharedPolicy first = Policy::Of(Settings::FromEnvironment());
      if (Replace(nullptr, first)) WarnOfMisspeltVariables(*first);
    }
    const std::lock_guard lock(mutex_);
    return policy_;
  }

  /// False if another thread has replaced `before` first.
  bool Replace(const SharedPolicy& before, SharedPolicy after) {
    const std::lock_guard lock(mutex_);
    if (policy_ != before) return false;
    policy_ = std::move(after);
    address_ = policy_.get();
    return true;
  }

 private:
  std::mutex mutex_;
  SharedPolicy policy_;
  std::atomic<const Policy*> address_{nullptr};
};

struct ThreadPolicies {
  SharedPolicy scoped;
  SharedPolicy process;  // As last seen, so that Configure cannot free it during a call.
};

// A thread_local would be destroyed before the handlers that run at exit, which may still call.
ThreadPolicies& ThisThread() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* own) { delete static_cast<ThreadPolicies*>(own); });
    return made;
  }();
  auto* own = static_cast<ThreadPolicies*>(pthread_getspecific(key));
  if (own == nullptr) pthread_setspecific(key, own = new ThreadPolicies);
  return *own;
}

SharedPolicy Intern(const Settings& settings, const std::string& rules) {
  std::string key = rules;
  for (const auto& [name, value] : settings.Values()) key += '\0' + value;
  auto& known = PerProcess<BoundedCache<const Policy>>();
  if (SharedPolicy found = known.Find(key)) return found;
  static std::atomic<uint64_t> count{0};
  const std::vector<DenyRule> parsed = ParseDenyRules(rules, settings.denylist);
  Policy policy{settings, rules, Denylist(parsed), ++count};
  WarnOfIdleRules(policy, parsed);
  return known.Add(key, std::make_shared<Policy>(std::move(policy)), kMostPolicies);
}

}  // namespace

SharedPolicy Policy::Of(const Settings& settings) {
  if (settings.denylist.empty()) return Intern(settings, "[]");
  return Intern(settings, InContext("denylist", [&] { return ReadTextFile(settings.denylist); }));
}

const Policy& Policy::Current() {
  ThreadPolicies& own = ThisThread();
  if (own.scoped) return *own.scoped;
  if (!ProcessPolicy::Get().Is(own.process)) own.process = ProcessPolicy::Get().Load();
  return *own.process;
}

SettingValues CurrentSettings() { return Policy::Current().settings.Values(); }

void Configure(const SettingValues& changes) {
  ProcessPolicy& process = ProcessPolicy::Get();
  SharedPolicy before;
  do {
    before = process.Load();
  } while (!process.Replace(before, Policy::Of(before->settings.With(changes))));
}

ScopedSettings::ScopedSettings(const SettingValues& changes) : outer_(ThisThread().scoped) {
  // A block may surround each call, so it reads no file that it does not name.
  const Policy& outer = Policy::Current();
  const Settings settings = outer.settings.With(changes);
  const bool names_file = std::any_of(changes.begin(), changes.end(), [](const auto& change) {
    return EqualIgnoringCase(Trim(change.first), "denylist");
  });
  ThisThread().scoped = names_file ? Policy::Of(settings) : Intern(settings, outer.rules);
}

ScopedSettings::~ScopedSettings() { ThisThread().scoped = std::move(outer_); }

}  // namespace tvm_cudnn
