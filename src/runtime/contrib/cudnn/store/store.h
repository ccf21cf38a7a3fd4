#ifndef TVM_CUDNN_STORE_STORE_H_
#define TVM_CUDNN_STORE_STORE_H_

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "settings/settings.h"
#include "store/store_file.h"
#include "support/file_lock.h"

namespace tvm_cudnn {

/// The plan store as a convolution uses it: it obeys plan_store, and its troubles are warnings.
class Store {
 public:
  explicit Store(const Settings& settings) : settings_(settings), folder_(settings.plan_dir) {}

  /// The entry for this problem under these settings. Under require, throws a RuntimeError
  /// that says why there is none.
  std::optional<StoreEntry> Load(const Problem& problem, const Environment& environment) const;
  /// The entry, if there is one that can be read. It never complains.
  std::optional<StoreEntry> Peek(const Problem& problem, const Environment& environment) const;

  /// Those of all the entries, whatever their settings and device. It reads little of each.
  std::vector<Problem> Problems() const;

  /// False if it was not stored.
  bool Save(const Report& report, const std::string& compiled,
            const SearchRecord& search = {}) const;

  /// Whether plan_store and the folder's permissions both let an entry be replaced.
  bool IsWritable() const;

  /// Changes whenever that entry is written.
  std::filesystem::file_time_type WriteTime(const Problem& problem,
                                            const Environment& environment) const;
  /// Waits, for a limited time, until no other process is making that entry. It holds nothing
  /// unless the store is written.
  FileLock Lock(const Problem& problem, const Environment& environment) const;

  /// Marks hold under any settings. False if none could be left.
  bool MarkFault(const Problem& problem, const Environment& environment,
                 const std::string& plan) const;
  std::set<std::string> FaultedPlans(const Problem& problem, const Environment& environment) const;

 private:
  StoreEntry PlanKey(const Problem& problem, const Environment& environment) const;
  /// Nothing if there is no such entry. Throws ValueError or TypeError if it cannot be read.
  std::optional<StoreEntry> Read(const StoreEntry& key) const;
  std::optional<StoreEntry> ReadOrWarn(const StoreEntry& key) const;
  bool Write(const StoreEntry& entry) const;

  const Settings& settings_;
  std::filesystem::path folder_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_STORE_STORE_H_
