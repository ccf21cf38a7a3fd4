#ifndef TVM_CUDNN_STORE_H_
#define TVM_CUDNN_STORE_H_

#include <optional>
#include <string>
#include <vector>

#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

/// A file of a plan store: a plan, the marks of faults, or one that cannot be read.
struct StoredFile {
  std::string path;
  std::optional<Report> report;  // Without a chosen candidate, it lists the plans that faulted.
  std::string settings;          // Those of its key that differ from their defaults.
  std::string error;
  bool newer_format = false;  // It is a later release's, and not damaged.
};

/// A folder that does not exist is an empty store. In all of these, a blank name is a ValueError.
std::vector<StoredFile> ListStore(const std::string& folder);

/// Adds the entries of `source` that `target` lacks, and returns their number.
int MergeStore(const std::string& source, const std::string& target);

/// The same for several stores, all of which are read before anything is written.
int MergeStores(const std::vector<std::string>& sources, const std::string& target);

/// Writes the entries of `source` as files that every user can read, and returns their number.
/// Folders that it creates are open to all, and those that exist keep their permissions.
int ExportStore(const std::string& source, const std::string& target);

/// Removes the store's files and no others, and returns the number of entries.
int ClearStore(const std::string& folder);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_STORE_H_
