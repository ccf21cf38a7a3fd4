#ifndef TVM_CUDNN_STORE_STORE_FILE_H_
#define TVM_CUDNN_STORE_STORE_FILE_H_

#include <filesystem>
#include <map>
#include <string>

#include "plan/backend.h"
#include "support/files.h"
#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

/// What a later process needs to tell whether a search is worth taking up again.
struct SearchRecord {
  int64_t budget_ms = 0;  // Of its latest part, or 0 if that is unknown.
  /// Of each backend, as it was searched. Empty in the first release's entries.
  std::map<std::string, std::string> versions = {};
  /// Of the chosen plan's backend, as that plan was compiled and verified.
  std::string chosen_version = kFirstBackendVersion;
};

/// What one file of the store holds. Its key is its kind, problem, environment and settings.
struct StoreEntry {
  enum Kind { kPlan, kFaults };

  Kind kind;
  Report report;
  std::string settings = {};
  std::string compiled = {};  // Of the chosen plan.
  SearchRecord search = {};
};

std::string FileNameOf(const StoreEntry& entry);
/// Of any release's format.
bool IsEntryName(const std::string& name);

/// Whether a later release wrote the entry, in a form that this one cannot read.
bool HasNewerFormat(const std::filesystem::path& entry);

/// A draft or a lock, which only a process that was killed leaves behind.
bool IsLeftoverName(const std::string& name);

/// Throws ValueError or TypeError unless the text is a whole entry.
StoreEntry ParseEntry(const std::string& text);

/// Throws ValueError or TypeError unless the file is whole, and is the entry that its name says.
StoreEntry ReadEntry(const std::filesystem::path& path);

/// From the first lines of the file, which is not checked. Nothing if they name none.
std::optional<Problem> ProblemOfEntry(const std::filesystem::path& path);

/// Throws RuntimeError.
void WriteEntry(const std::filesystem::path& folder, const StoreEntry& entry, Readers readers);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_STORE_STORE_FILE_H_
