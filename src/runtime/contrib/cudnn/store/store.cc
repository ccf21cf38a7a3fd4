#include "store/store.h"

#include <unistd.h>

#include <cerrno>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

StoreEntry FaultsKey(const Problem& problem, const Environment& environment) {
  return {StoreEntry::kFaults, {problem, environment}};
}

}  // namespace

std::optional<StoreEntry> Store::Load(const Problem& problem,
                                      const Environment& environment) const {
  const StoreEntry key = PlanKey(problem, environment);
  if (settings_.plan_store != StoreMode::kRequire) return ReadOrWarn(key);
  try {
    if (auto entry = Read(key)) return entry;
  } catch (const std::invalid_argument& error) {
    throw RuntimeError(Concat("plan_store is require, but the store cannot be read for ",
                              problem.ToString(), ": ", error.what()));
  }
  std::error_code ignored;
  throw RuntimeError(
      Concat("plan_store is require, but ", folder_.string(),
             std::filesystem::exists(folder_, ignored) ? "" : " does not exist, so it",
             " has no plan for these settings, this device and ", problem.ToString(),
             ". Add it with tvm-cudnn tune"));
}

std::optional<StoreEntry> Store::Peek(const Problem& problem,
                                      const Environment& environment) const {
  try {
    return Read(PlanKey(problem, environment));
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

std::vector<Problem> Store::Problems() const {
  std::vector<Problem> problems;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder_, ignored)) {
    if (!IsEntryName(file.path().filename()) || !file.is_regular_file(ignored)) continue;
    if (auto problem = ProblemOfEntry(file.path())) problems.push_back(*std::move(problem));
  }
  return problems;
}

bool Store::IsWritable() const {
  return settings_.plan_store == StoreMode::kReadWrite &&
         eaccess(folder_.c_str(), W_OK | X_OK) == 0;
}

std::filesystem::file_time_type Store::WriteTime(const Problem& problem,
                                                 const Environment& environment) const {
  if (settings_.plan_store != StoreMode::kReadWrite) return {};
  std::error_code missing;
  return std::filesystem::last_write_time(folder_ / FileNameOf(PlanKey(problem, environment)),
                                          missing);
}

FileLock Store::Lock(const Problem& problem, const Environment& environment) const {
  if (settings_.plan_store != StoreMode::kReadWrite) return {};
  try {
    CreateFolder(folder_, Readers::kOwner);
  } catch (const RuntimeError&) {
    return {};  // Saving will warn of it.
  }
  // The holder also lists, verifies and waits for its turns to time, outside its budget.
  const auto patience =
      std::chrono::minutes(1) + std::chrono::milliseconds(settings_.tuning_budget_ms);
  return {folder_ / (FileNameOf(PlanKey(problem, environment)) + ".lock"), patience};
}

StoreEntry Store::PlanKey(const Problem& problem, const Environment& environment) const {
  return {StoreEntry::kPlan, {problem, environment}, settings_.PlanKey()};
}

bool Store::Save(const Report& report, const std::string& compiled,
                 const SearchRecord& search) const {
  return Write({StoreEntry::kPlan, report, settings_.PlanKey(), compiled, search});
}

bool Store::MarkFault(const Problem& problem, const Environment& environment,
                      const std::string& plan) const {
  const StoreEntry key = FaultsKey(problem, environment);
  StoreEntry marks = ReadOrWarn(key).value_or(key);
  marks.report.candidates.push_back({plan, Outcome::kDenied});
  marks.report.candidates.back().reason = "it faulted the device";
  return Write(marks);
}

std::set<std::string> Store::FaultedPlans(const Problem& problem,
                                          const Environment& environment) const {
  std::set<std::string> plans;
  // Loading the plan tells of a folder that cannot be searched.
  if (eaccess(folder_.c_str(), X_OK) != 0) return plans;
  if (const auto marks = ReadOrWarn(FaultsKey(problem, environment))) {
    for (const CandidateReport& candidate : marks->report.candidates) plans.insert(candidate.id);
  }
  return plans;
}

std::optional<StoreEntry> Store::Read(const StoreEntry& key) const {
  if (settings_.plan_store == StoreMode::kOff) return std::nullopt;
  const std::filesystem::path path = folder_ / FileNameOf(key);
  if (eaccess(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  return ReadEntry(path);
}

std::optional<StoreEntry> Store::ReadOrWarn(const StoreEntry& key) const {
  try {
    return Read(key);
  } catch (const std::invalid_argument& error) {
    settings_.Log(LogLevel::kWarning, Concat("ignoring a stored plan: ", error.what()));
    return std::nullopt;
  }
}

bool Store::Write(const StoreEntry& entry) const {
  if (settings_.plan_store != StoreMode::kReadWrite) return false;
  try {
    WriteEntry(folder_, entry, Readers::kOwner);
    return true;
  } catch (const RuntimeError& error) {
    settings_.Log(
        LogLevel::kWarning,
        Concat(error.what(), ". Set plan_dir to a writable folder, or plan_store to read_only"));
    return false;
  }
}

}  // namespace tvm_cudnn
