#include "tuning/decision.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "problem/chain.h"
#include "support/text.h"
#include "tuning/members.h"
#include "tuning/stored_search.h"
#include "tuning/tuner.h"

namespace tvm_cudnn {
namespace {

class Decider {
 public:
  Decider(const Platform& platform, const Request& request, KnownSizes* sizes)
      : platform_(platform),
        request_(request),
        sizes_(sizes),
        policy_(*request.policy),
        settings_(policy_.settings),
        store_(settings_),
        timed_(settings_.autotune && !settings_.deterministic && request.may_time) {}

  Decision Decide() {
    if (request_.too_large != nullptr) return Smaller();
    if (auto decision = Forced()) return *std::move(decision);
    if (auto decision = CallersAlgorithm()) return *std::move(decision);
    const Environment& environment = platform_.device->environment();
    // A store that was filled for the members alone still serves.
    if (IsComposite(request_.problem) && settings_.plan_store == StoreMode::kRequire &&
        !store_.Peek(request_.problem, environment)) {
      return Unfused(Source::kUntuned);
    }
    const auto written = store_.WriteTime(request_.problem, environment);
    if (auto decision = Stored()) return *std::move(decision);
    if (auto decision = Borrowed()) return *std::move(decision);
    if (!IsWorthStoring() || !request_.may_time) return Searched();
    const FileLock lock = store_.Lock(request_.problem, environment);
    if (store_.WriteTime(request_.problem, environment) != written) {
      if (auto decision = Stored()) return *std::move(decision);
    }
    return Searched();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Tuner NewTuner() const { return {platform_, policy_, store_, request_.problem}; }

  Report ReportOf(const Tuner& tuner, Source source) const {
    Report report = tuner.report();
    report.source = source;
    report.in_store = source == Source::kStored;
    report.elapsed_ms = std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
    return report;
  }

  Decision Conclude(const Tuner& tuner, Source source) const {
    Report report = ReportOf(tuner, source);
    if (const Trial* winner = tuner.winner()) {
      return {winner->plan, winner->candidate->traits, std::move(report)};
    }
    const std::string message =
        Concat(source == Source::kForced ? "the forced plan does not work" : "no plan works",
               " for ", report.ToString());
    if (!tuner.short_of_memory()) throw RuntimeError(message);
    throw OutOfMemory(message +
                      (settings_.verify
                           ? "\nVerifying needs a second set of the tensors; verify=false skips it."
                           : ""));
  }

  Decision Smaller() const {
    std::vector<Trial> ranking;
    for (const CandidateReport& candidate : request_.too_large->candidates) {
      if (candidate.outcome == Outcome::kRunnerUp &&
          candidate.workspace_bytes <= WorkspaceLimit(settings_)) {
        ranking.push_back({candidate});
      }
    }
    Tuner tuner = NewTuner();
    tuner.TryInOrder(std::move(ranking));
    if (tuner.winner() == nullptr && settings_.plan_store != StoreMode::kRequire) {
      tuner.Search(/*timed=*/false);
    }
    Decision decision = Conclude(tuner, Source::kUntuned);
    const CandidateReport& large = *request_.too_large->chosen();
    settings_.Log(
        LogLevel::kWarning,
        Concat("plan ", decision.report.chosen()->id, " runs while the ", *large.workspace_bytes,
               " bytes for plan ", large.id, " cannot be had, for ", request_.problem.ToString()));
    return decision;
  }

  Decision Unfused(Source source) const {
    Tuner tuner = NewTuner();
    tuner.TryInOrder({{{kUnfusedId}}});
    return Conclude(tuner, source);
  }

  // The id of a cut says nothing about its parts, and another id may be meant for the members.
  std::optional<Decision> Forced() const {
    const bool is_cut =
        settings_.plan == kUnfusedId || settings_.plan.rfind(Concat(kUnfusedId, ":m"), 0) == 0;
    const bool is_composite = IsComposite(request_.problem);
    if (settings_.plan.empty() || (is_cut && !is_composite)) return std::nullopt;
    Tuner tuner = NewTuner();
    const std::string id = Catalog(platform_, request_.problem).Successor(settings_.plan);
    if (id != settings_.plan) {
      settings_.Log(LogLevel::kWarning, Concat("there is no plan ", settings_.plan, ", so ", id,
                                               " stands for it on ", request_.problem.ToString()));
    }
    tuner.TryInOrder({{{id}}});
    if (tuner.winner() == nullptr && is_composite) {
      return is_cut ? std::nullopt : std::optional(Unfused(Source::kForced));
    }
    return Conclude(tuner, Source::kForced);
  }

  std::optional<Decision> CallersAlgorithm() const {
    if (!request_.algo || !settings_.honor_algo) return std::nullopt;
    std::vector<Trial> trials;
    for (const char* route : {"", "unfuse/"}) {
      for (const auto& backend : platform_.backends) {
        for (const PlanId& id : backend->PlansOfAlgorithm(*request_.algo)) {
          trials.push_back({{route + id.ToString()}});
        }
      }
      if (request_.problem.epilogue.empty()) break;
    }
    if (trials.empty()) return std::nullopt;
    Tuner tuner = NewTuner();
    tuner.TryInOrder(std::move(trials));
    if (tuner.winner() != nullptr) return Conclude(tuner, Source::kForced);
    settings_.Log(LogLevel::kWarning,
                  Concat("algo ", *request_.algo, " cannot be used, so the tuned plan runs for ",
                         ReportOf(tuner, Source::kForced).ToString()));
    return std::nullopt;
  }

  std::optional<Decision> Stored() {
    earlier_.clear();
    auto entry = store_.Load(request_.problem, platform_.device->environment());
    if (!entry) return std::nullopt;
    const StoredSearch stored(platform_, settings_, *std::move(entry));
    if (!DeservesMoreSearch(stored)) return Serve(stored);
    if (timed_) earlier_ = stored.Results();
    return std::nullopt;
  }

  // A search whose result cannot be kept would be repeated by every process.
  bool DeservesMoreSearch(const StoredSearch& stored) const {
    if (!IsWorthStoring() || !request_.may_time || !store_.IsWritable()) return false;
    const StoreEntry& entry = stored.entry();
    const bool has_more_time =
        request_.resume || settings_.tuning_budget_ms > entry.search.budget_ms;
    if (stored.IsOutdated() || (!entry.report.finished && has_more_time)) return true;
    // A candidate that is no longer denied might be the fastest.
    Tuner tuner = NewTuner();
    return std::any_of(entry.report.candidates.begin(), entry.report.candidates.end(),
                       [&](const CandidateReport& candidate) {
                         return candidate.outcome == Outcome::kDenied &&
                                !tuner.Denies(candidate.id);
                       });
  }

  std::optional<Decision> Serve(const StoredSearch& stored) const {
    const bool required = settings_.plan_store == StoreMode::kRequire;
    const Outcome last = required ? Outcome::kUntried : Outcome::kRunnerUp;
    Tuner tuner = NewTuner();
    tuner.TryInOrder(stored.Ranking(last));
    if (required) {
      // An upgrade must not stop a deployed model, even if it has removed every stored plan.
      if (tuner.winner() == nullptr && stored.IsOutdated()) tuner.Search(/*timed=*/false);
    } else if (tuner.winner() == nullptr || (!stored.IsOutdated() && IsStale(tuner))) {
      return std::nullopt;
    }
    Decision decision = Conclude(tuner, Source::kStored);
    const Report& searched = stored.entry().report;
    decision.report.finished = searched.finished;
    std::copy_if(searched.candidates.begin(), searched.candidates.end(),
                 std::back_inserter(decision.report.candidates),
                 [&](const CandidateReport& candidate) { return candidate.outcome > last; });
    if (stored.WinnerIsOutdated() && store_.IsWritable()) {
      if (const auto renewed = stored.Renewed(*tuner.winner())) {
        store_.Save(renewed->report, renewed->compiled, renewed->search);
      }
    }
    return decision;
  }

  bool IsStale(const Tuner& tuner) const {
    const Report report = tuner.report();
    if (tuner.short_of_memory() || report.candidates.back().outcome < Outcome::kFailed) {
      return false;
    }
    settings_.Log(LogLevel::kWarning,
                  Concat("ignoring a stale stored plan, ", report.candidates.back().id, " for ",
                         request_.problem.ToString(), ": ", report.candidates.back().reason));
    return true;
  }

  std::optional<Decision> Borrowed() const {
    if (sizes_ == nullptr || !request_.may_borrow || !settings_.autotune ||
        settings_.deterministic || !earlier_.empty()) {
      return std::nullopt;
    }
    const auto ranking =
        sizes_->NearestRanking(policy_, request_.problem, platform_.device->environment());
    if (ranking.empty()) return std::nullopt;
    Tuner tuner = NewTuner();
    tuner.Borrow(ranking);
    return Conclude(tuner, Source::kBorrowed);
  }

  // A deterministic choice is final without timing. Any other untimed one is a stopgap.
  bool IsWorthStoring() const { return timed_ || settings_.deterministic; }

  Decision Searched() const {
    Tuner tuner = NewTuner();
    tuner.Resume(earlier_);
    // Where sizes keep changing, only a layer's first has a kernel compiled for it alone.
    const bool sizes_change = sizes_ != nullptr && !settings_.autotune && !settings_.deterministic;
    std::future<void> compiling;
    if (sizes_change && sizes_->HasOther(policy_, request_.problem)) {
      tuner.AvoidCompiling();
    } else if (sizes_change) {
      compiling = std::async(std::launch::async, [&] { NewTuner().CompileForAnySize(); });
    }
    tuner.Search(timed_);
    Decision decision = Conclude(tuner, timed_ ? Source::kTuned : Source::kUntuned);
    Report& report = decision.report;
    const bool learned_nothing = !report.finished && !report.chosen()->time_us;
    if (IsWorthStoring() && !learned_nothing && !tuner.short_of_memory()) {
      report.in_store =
          store_.Save(report, decision.plan->Compiled(), RecordOf(platform_, settings_, report));
    }
    return decision;
  }

  const Platform& platform_;
  const Request& request_;
  KnownSizes* sizes_;
  const Policy& policy_;
  const Settings& settings_;
  const Store store_;
  const bool timed_;
  std::vector<Trial> earlier_;  // What a stored search that goes on has found.
  const Clock::time_point start_ = Clock::now();
};

// A store that was filled for the plain filter still serves where it cannot be added to.
bool FallsBackOnPlainFilter(const Platform& platform, const Request& request) {
  const Settings& settings = request.policy->settings;
  const Store store(settings);
  if (!request.problem.prepared || IsComposite(request.problem) ||
      (store.IsWritable() && settings.autotune && request.may_time)) {
    return false;
  }
  Problem plain = request.problem;
  plain.prepared = false;
  const Environment& environment = platform.device->environment();
  return !store.Peek(request.problem, environment) && store.Peek(plain, environment);
}

// Its candidates are its members' own plans, and kernels that fuse them.
Decision DecideComposite(const Platform& platform, const Request& request,
                         const PartDecider& decide_part) {
  Platform own{platform.device};
  std::copy_if(platform.backends.begin(), platform.backends.end(), std::back_inserter(own.backends),
               [](const auto& backend) { return backend->TakesComposites(); });
  const auto members =
      std::make_shared<MembersBackend>(*platform.device, own.backends, decide_part);
  own.backends.insert(own.backends.begin(), members);
  Decision decision = Decider(own, request, nullptr).Decide();
  const PlanId id = PlanId::Parse(decision.report.chosen()->id);
  if (id.backend != kMembers) return decision;
  decision.traits = {};
  for (const Decision& part : members->DecisionsOf(request.problem, id)) {
    for (const auto trait : {&Traits::tensor_ops, &Traits::transform, &Traits::down_converts,
                             &Traits::reduced_reduction}) {
      decision.traits.*trait |= part.traits.*trait;
    }
    decision.report.finished &= part.report.finished;
  }
  return decision;
}

}  // namespace

Decision Decide(const Platform& platform, const Request& request, KnownSizes* sizes,
                const PartDecider& decide_part) {
  const std::string problem = request.problem.ToString();
  const NamedRange range(*platform.device, "tune " + problem);
  Request asked = request;
  std::optional<Policy> frugal;
  if (request.too_large != nullptr) {
    asked.policy = &frugal.emplace(*request.policy);
    frugal->settings.workspace_limit_mb =
        static_cast<int>(*request.too_large->chosen()->workspace_bytes / 2 >> 20);
  }
  if (FallsBackOnPlainFilter(platform, request)) asked.problem.prepared = false;
  const bool is_composite = IsComposite(request.problem);
  Decision decision = is_composite ? DecideComposite(platform, asked, decide_part)
                                   : Decider(platform, asked, sizes).Decide();
  if (sizes != nullptr && !is_composite) sizes->Add(*request.policy, decision.report);
  const Report& report = decision.report;
  // What follows the prefix is a line of a workload file.
  request.policy->settings.Log(
      LogLevel::kInfo, Concat(problem, " # ", Name(report.source), " plan ", report.chosen()->id));
  request.policy->settings.Log(LogLevel::kDebug, report.ToString());
  return decision;
}

}  // namespace tvm_cudnn
