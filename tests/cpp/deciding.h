#ifndef TVM_CUDNN_TESTS_CPP_DECIDING_H_
#define TVM_CUDNN_TESTS_CPP_DECIDING_H_

#include <mutex>
#include <set>
#include <string>

#include "helpers.h"
#include "scripted.h"
#include "tuning/decision.h"

namespace tvm_cudnn {

/// Decides on a scripted GPU. Each decision is like that of a new process: only the store lasts.
class Deciding : public testing::Test, protected Script {
 protected:
  /// Adds keys to the problem, or replaces them.
  void Pose(const std::string& keys);

  const Policy* PolicyOf(const SettingValues& settings) const;
  Report Choose(const SettingValues& settings = {});
  std::string Winner(const SettingValues& settings = {}) { return Choose(settings).chosen()->id; }

  /// The winner when the store is not in play.
  std::string FreshWinner(SettingValues settings = {});

  /// Settings that name a file with these rules.
  SettingValues Denying(const std::string& rules) const;

  /// "outcome: reason".
  static std::string Fate(const Report& report, const std::string& id);

  TemporaryFolder folder_;
  std::string store_ = folder_ / "plans";
  Request request_{Problem::Parse("n=2 c=4 k=4 size=6x6 filter=3x3"), nullptr};

 private:
  mutable std::mutex policies_mutex_;
  mutable std::set<std::shared_ptr<const Policy>> policies_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_CPP_DECIDING_H_
