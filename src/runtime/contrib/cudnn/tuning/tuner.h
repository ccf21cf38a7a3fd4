#ifndef TVM_CUDNN_TUNING_TUNER_H_
#define TVM_CUDNN_TUNING_TUNER_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "store/store.h"
#include "tuning/catalog.h"
#include "tuning/policy.h"
#include "tuning/stopwatch.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn {

/// Takes one problem's candidates through the steps that every plan passes: list, filter, deny,
/// build, time, verify. Each candidate's fate ends up in the report.
///
/// A candidate that faults the device is marked in the store, and DeviceFault is thrown. In
/// deterministic mode OutOfMemory is thrown too, since going on would switch plans.
class Tuner {
 public:
  Tuner(const Platform& platform, const Policy& policy, const Store& store, const Problem& problem);

  /// Makes a timed search take over these results of an earlier one, whose winner comes first. A
  /// candidate that has neither a time nor a rejection races as a new one does.
  void Resume(std::vector<Trial> earlier) { earlier_ = std::move(earlier); }

  /// Goes from the heuristic lists down to the fallback lists, until a plan works.
  void Search(bool timed);

  /// Makes an untimed search pass over kernels that would be compiled for this size alone.
  void AvoidCompiling() { any_size_ = true; }

  /// Compiles what such a search would try first, so that it need not.
  void CompileForAnySize();

  /// Takes the first of another size's plans that needs no compiling for this one, else searches
  /// without timing.
  void Borrow(const std::vector<std::string>& ranking);

  /// Takes the first of these that works.
  void TryInOrder(std::vector<Trial> trials);

  /// Whether a rule or a fault's mark denies the plan with this id.
  bool Denies(const std::string& id);

  /// Null if nothing worked.
  const Trial* winner() const { return winner_ ? &*winner_ : nullptr; }
  bool short_of_memory() const { return short_of_memory_; }
  Report report() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Backends = decltype(Platform::backends);

  std::vector<Trial> Favourites();
  void TakeFirst(Tier tier, Routes routes);
  Query QueryFor(Tier tier, bool timed) const;
  std::vector<Trial> List(const Backends& backends, const Query& query, Routes routes);
  std::vector<Trial> ListBackend(const Backend& backend, Query query, Routes routes);
  void Race(std::vector<Trial> trials);
  void TakeOverEarlierResults(std::vector<Trial>& trials) const;
  /// Builds those that wait, or the others. Gives what is left of the allowance.
  Clock::duration BuildAll(std::vector<Trial>& trials, bool waiting, Clock::duration allowance);
  /// Gives the time that it had the device for.
  Clock::duration TimeAll(std::vector<Trial>& trials, Clock::duration allowance);
  void TimeFinalists(std::vector<Trial>& trials, Stopwatch& stopwatch, Clock::time_point deadline);

  /// Each leaves the trial alone if it is out already, and says whether it is still in.
  bool Admit(Trial& trial);
  bool Build(Trial& trial);
  bool Check(Trial& trial);
  bool Attempt(Trial& trial, const std::function<void()>& step);

  [[noreturn]] void ReportFault(const std::string& id, const DeviceFault& fault) const;

  const Platform& platform_;
  const Policy& policy_;
  const Settings& settings_;
  const Environment& environment_;
  const Store& store_;
  const Problem& problem_;
  const Catalog catalog_;
  const std::set<std::string> faulted_;
  std::set<std::string> listed_;
  std::vector<Trial> earlier_;
  bool any_size_ = false;
  bool finished_ = true;
  std::optional<Trial> winner_;
  std::vector<CandidateReport> others_;
  std::atomic<bool> short_of_memory_{false};
  std::atomic<int> plans_built_{0};
  int plans_timed_ = 0;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_TUNER_H_
