#include <algorithm>

#include "store/store_file.h"
#include "support/text.h"
#include "tvm_cudnn/store.h"

namespace tvm_cudnn {
namespace {

namespace fs = std::filesystem;

// An unset shell variable must not stand for the current folder.
void CheckNamed(const fs::path& folder) {
  if (Trim(folder.native()).empty()) throw ValueError("the name of a store's folder is empty");
}

std::vector<fs::path> EntryPaths(const fs::path& folder,
                                 bool (*wanted)(const std::string&) = IsEntryName) {
  CheckNamed(folder);
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, error)) {
    if (wanted(file.path().filename())) paths.push_back(file.path());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw ValueError(Concat("cannot list ", folder.string(), ": ", error.message()));
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

// All are read before any is written, so a bad one leaves the target as it was.
std::vector<StoreEntry> EntriesToCopy(const fs::path& folder) {
  std::vector<StoreEntry> entries;
  for (const fs::path& path : EntryPaths(folder)) {
    if (!HasNewerFormat(path)) entries.push_back(ReadEntry(path));
  }
  if (entries.empty()) throw ValueError(folder.string() + " holds no plans");
  return entries;
}

std::optional<StoreEntry> TryRead(const fs::path& path, std::string* error = nullptr) {
  try {
    return ReadEntry(path);
  } catch (const std::invalid_argument& failure) {
    if (error != nullptr) *error = failure.what();
    return std::nullopt;
  }
}

// The marks of both stores hold. False if `kept` had them all.
bool AddMarks(const Report& from, Report& kept) {
  const size_t before = kept.candidates.size();
  for (const CandidateReport& mark : from.candidates) {
    const auto same = [&](const CandidateReport& other) { return other.id == mark.id; };
    if (std::none_of(kept.candidates.begin(), kept.candidates.end(), same)) {
      kept.candidates.push_back(mark);
    }
  }
  return kept.candidates.size() > before;
}

}  // namespace

std::vector<StoredFile> ListStore(const std::string& folder) {
  std::vector<StoredFile> files;
  for (const fs::path& path : EntryPaths(folder)) {
    StoredFile& file = files.emplace_back();
    file.path = path;
    if (const auto entry = TryRead(path, &file.error)) {
      file.report = entry->report;
      file.settings = entry->settings;
    } else {
      file.newer_format = HasNewerFormat(path);
    }
  }
  return files;
}

int MergeStore(const std::string& source, const std::string& target) {
  return MergeStores({source}, target);
}

int MergeStores(const std::vector<std::string>& sources, const std::string& target) {
  CheckNamed(target);
  std::vector<StoreEntry> entries;
  for (const std::string& source : sources) {
    for (StoreEntry& entry : EntriesToCopy(source)) entries.push_back(std::move(entry));
  }
  int added = 0;
  for (const StoreEntry& entry : entries) {
    std::optional<StoreEntry> kept = TryRead(fs::path(target) / FileNameOf(entry));
    if (!kept || (entry.kind == StoreEntry::kFaults && AddMarks(entry.report, kept->report))) {
      WriteEntry(target, kept.value_or(entry), Readers::kOwner);
      ++added;
    }
  }
  return added;
}

int ExportStore(const std::string& source, const std::string& target) {
  CheckNamed(target);
  if (std::error_code ignored; fs::equivalent(source, target, ignored)) {
    throw ValueError(target + " is the store itself: export to another folder");
  }
  const std::vector<StoreEntry> entries = EntriesToCopy(source);
  for (const StoreEntry& entry : entries) WriteEntry(target, entry, Readers::kEveryone);
  return static_cast<int>(entries.size());
}

int ClearStore(const std::string& folder) {
  const std::vector<fs::path> paths = EntryPaths(folder);
  for (const fs::path& path : paths) fs::remove(path);
  for (const fs::path& path : EntryPaths(folder, IsLeftoverName)) fs::remove(path);
  return static_cast<int>(paths.size());
}

}  // namespace tvm_cudnn
