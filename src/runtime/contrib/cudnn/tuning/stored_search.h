#ifndef TVM_CUDNN_TUNING_STORED_SEARCH_H_
#define TVM_CUDNN_TUNING_STORED_SEARCH_H_

#include <string>
#include <vector>

#include "store/store_file.h"
#include "tuning/catalog.h"

namespace tvm_cudnn {

/// For a search that has just ended on this platform.
SearchRecord RecordOf(const Platform& platform, const Settings& settings, const Report& report);

/// A stored search as today's backends see it. What it found out about a backend that has changed
/// since then no longer holds.
class StoredSearch {
 public:
  StoredSearch(const Platform& platform, const Settings& settings, StoreEntry entry);

  const StoreEntry& entry() const { return entry_; }

  /// Whether a backend that the settings allow has changed, or is new.
  bool IsOutdated() const { return outdated_; }

  /// Whether the winner was compiled and verified by an earlier version of its backend.
  bool WinnerIsOutdated() const;

  /// The winner, and then the others up to this outcome, to be tried without timing.
  std::vector<Trial> Ranking(Outcome last) const;

  /// For Tuner::Resume.
  std::vector<Trial> Results() const;

  /// The entry with its winner as it was built just now, or nothing if that is another plan.
  std::optional<StoreEntry> Renewed(const Trial& winner) const;

 private:
  bool HasChanged(const std::string& id) const;
  Trial TrialOf(const CandidateReport& candidate) const;

  const Platform& platform_;
  StoreEntry entry_;
  bool outdated_ = false;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_STORED_SEARCH_H_
