#include "tuning/stored_search.h"

namespace tvm_cudnn {
namespace {

// Ids in a store may be a later release's, so they are not parsed.
std::string BackendOf(const std::string& id) {
  const std::string route = id.substr(0, id.find(':'));
  return route.substr(route.rfind('/') + 1);
}

// Empty if there is no such backend.
std::string VersionOf(const Platform& platform, const std::string& name) {
  for (const auto& backend : platform.backends) {
    if (backend->name() == name) return backend->version();
  }
  return {};
}

}  // namespace

SearchRecord RecordOf(const Platform& platform, const Settings& settings, const Report& report) {
  SearchRecord search{
      settings.tuning_budget_ms, {}, VersionOf(platform, BackendOf(report.chosen()->id))};
  for (const auto& backend : platform.backends) {
    search.versions[backend->name()] = backend->version();
  }
  return search;
}

StoredSearch::StoredSearch(const Platform& platform, const Settings& settings, StoreEntry entry)
    : platform_(platform), entry_(std::move(entry)) {
  for (const auto& backend : platform.backends) {
    if (settings.backends.Contains(backend->name()) && HasChanged(backend->name())) {
      outdated_ = true;
    }
  }
}

bool StoredSearch::HasChanged(const std::string& id) const {
  const std::string backend = BackendOf(id);
  const auto& versions = entry_.search.versions;
  if (versions.empty()) return VersionOf(platform_, backend) != kFirstBackendVersion;
  const auto searched = versions.find(backend);
  return searched == versions.end() || searched->second != VersionOf(platform_, backend);
}

bool StoredSearch::WinnerIsOutdated() const {
  return entry_.search.chosen_version !=
         VersionOf(platform_, BackendOf(entry_.report.chosen()->id));
}

Trial StoredSearch::TrialOf(const CandidateReport& candidate) const {
  const bool is_winner = &candidate == entry_.report.chosen();
  Trial trial{candidate};
  if (is_winner ? WinnerIsOutdated() : HasChanged(candidate.id)) {
    trial.report.id = Catalog(platform_, entry_.report.problem).Successor(candidate.id);
    trial.report.verified = false;
  } else if (is_winner) {
    trial.compiled = entry_.compiled;
  }
  return trial;
}

std::vector<Trial> StoredSearch::Ranking(Outcome last) const {
  std::vector<Trial> ranking;
  for (const CandidateReport& candidate : entry_.report.candidates) {
    if (candidate.outcome <= last) ranking.push_back(TrialOf(candidate));
  }
  return ranking;
}

std::vector<Trial> StoredSearch::Results() const {
  std::vector<Trial> results;
  for (const CandidateReport& candidate : entry_.report.candidates) {
    if (!HasChanged(candidate.id)) {
      results.push_back(TrialOf(candidate));
    } else if (results.empty()) {
      results.push_back({{TrialOf(candidate).report.id}});
    }
  }
  return results;
}

std::optional<StoreEntry> StoredSearch::Renewed(const Trial& winner) const {
  if (winner.report.id != TrialOf(*entry_.report.chosen()).report.id) return std::nullopt;
  StoreEntry renewed = entry_;
  renewed.report.candidates.front() = winner.report;
  renewed.compiled = winner.plan->Compiled();
  renewed.search.chosen_version = VersionOf(platform_, BackendOf(winner.report.id));
  return renewed;
}

}  // namespace tvm_cudnn
