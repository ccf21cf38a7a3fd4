#include "tvm_cudnn/report.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "plan/report_json.h"
#include "settings/versions.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::array<std::string_view, 7> kOutcomes = {"chosen", "runner-up", "untried", "filtered",
                                                       "denied", "failed",    "wrong"};
constexpr std::array<std::string_view, 5> kSources = {"tuned", "untuned", "stored", "forced",
                                                      "borrowed"};

constexpr std::array<std::pair<const char*, Version Environment::*>, 4> kVersions = {{
    {"compute_capability", &Environment::compute_capability},
    {"cuda", &Environment::cuda},
    {"cudnn", &Environment::cudnn},
    {"cublas", &Environment::cublas},
}};

std::string Fixed(double value, int digits) {
  return Concat(std::fixed, std::setprecision(digits), value);
}

std::string SizeText(int64_t bytes) {
  if (bytes < 1024) return Concat(bytes, " B");
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? Fixed(kib, 1) + " KiB" : Fixed(kib / 1024, 1) + " MiB";
}

// Whole nanoseconds, which survive printing and parsing exactly, as the store's checksum needs.
json::Value CandidateToJson(const CandidateReport& candidate) {
  json::Object object = {{"id", candidate.id}, {"outcome", std::string(Name(candidate.outcome))}};
  object.Set("time_ns", nullptr);
  object.Set("workspace_bytes", nullptr);
  if (candidate.time_us) object.Set("time_ns", std::llround(*candidate.time_us * 1000));
  if (candidate.workspace_bytes) object.Set("workspace_bytes", *candidate.workspace_bytes);
  object.Set("verified", candidate.verified);
  object.Set("reason", candidate.reason);
  if (candidate.transform) object.Set("transform", true);
  return object;
}

CandidateReport CandidateFromJson(const json::Value& object) {
  CandidateReport candidate{
      json::Text(json::Member(object, "id")),
      ParseName<Outcome>(json::Text(json::Member(object, "outcome")), kOutcomes)};
  if (const json::Value time = json::Member(object, "time_ns"); !json::IsNull(time)) {
    candidate.time_us = static_cast<double>(json::Integer(time)) / 1000;
  }
  if (const json::Value bytes = json::Member(object, "workspace_bytes"); !json::IsNull(bytes)) {
    candidate.workspace_bytes = json::Integer(bytes);
  }
  candidate.verified = json::Boolean(json::Member(object, "verified"));
  candidate.reason = json::Text(json::Member(object, "reason"));
  if (const auto flag = json::Find(object, "transform")) candidate.transform = json::Boolean(*flag);
  return candidate;
}

}  // namespace

std::string_view Name(Outcome outcome) { return kOutcomes.at(static_cast<size_t>(outcome)); }
std::string_view Name(Source source) { return kSources.at(static_cast<size_t>(source)); }

const CandidateReport* Report::chosen() const {
  const bool found = !candidates.empty() && candidates.front().outcome == Outcome::kChosen;
  return found ? &candidates.front() : nullptr;
}

std::string Report::ToString() const {
  std::string text = Concat(problem.ToString(), "\non ", environment.device);
  if (environment.cudnn != Version{}) text += " with cuDNN " + VersionText(environment.cudnn);
  text += Concat(": ", chosen() != nullptr ? Name(source) : "no plan", "; ", plans_built,
                 " built and ", plans_timed, " timed in ", Fixed(elapsed_ms, 0), " ms");
  if (!finished) text += "; the search is unfinished";
  const auto add_row = [&](std::string_view outcome, std::string_view time, std::string_view size,
                           std::string_view rest) {
    text += Concat("\n  ", std::left, std::setw(10), outcome, std::right, std::setw(10), time,
                   std::setw(12), size, "  ", rest);
  };
  add_row("outcome", "time (us)", "workspace", "plan");
  for (const CandidateReport& candidate : candidates) {
    const std::string note =
        candidate.verified && candidate.reason.empty() ? "verified" : candidate.reason;
    add_row(Name(candidate.outcome), candidate.time_us ? Fixed(*candidate.time_us, 1) : "-",
            candidate.workspace_bytes ? SizeText(*candidate.workspace_bytes) : "-",
            candidate.id + (note.empty() ? "" : "  (" + note + ")"));
  }
  return text;
}

std::string Report::ToJson() const {
  json::Object object = DecisionToJson(*this);
  object.Set("plan", chosen() != nullptr ? json::Value(chosen()->id) : json::Value());
  object.Set("source", std::string(Name(source)));
  object.Set("plans_built", plans_built);
  object.Set("plans_timed", plans_timed);
  object.Set("elapsed_ms", elapsed_ms);
  return json::Compact(object);
}

json::Object ToJson(const Environment& environment) {
  json::Object object = {{"device", environment.device}, {"sm_count", environment.sm_count}};
  for (const auto& [key, member] : kVersions) object.Set(key, VersionText(environment.*member));
  object.Set("kernels", environment.kernels);
  return object;
}

json::Object DecisionToJson(const Report& report) {
  json::Array candidates;
  for (const CandidateReport& candidate : report.candidates) {
    candidates.push_back(CandidateToJson(candidate));
  }
  return {{"problem", report.problem.ToString()},
          {"environment", ToJson(report.environment)},
          {"candidates", candidates},
          {"finished", report.finished}};
}

Report ReportFromJson(const json::Value& object) {
  Report report{Problem::Parse(json::Text(json::Member(object, "problem"))), {}, Source::kStored};
  const json::Value environment = json::Member(object, "environment");
  report.environment = {json::Text(json::Member(environment, "device")),
                        static_cast<int>(json::Integer(json::Member(environment, "sm_count")))};
  for (const auto& [key, member] : kVersions) {
    report.environment.*member = ParseVersion(json::Text(json::Member(environment, key)));
  }
  report.environment.kernels =
      static_cast<int>(json::Integer(json::Member(environment, "kernels")));
  for (const json::Value& candidate : json::Items(json::Member(object, "candidates"))) {
    report.candidates.push_back(CandidateFromJson(candidate));
  }
  // The first release recorded only which candidates its budget skipped.
  const auto finished = json::Find(object, "finished");
  report.finished = finished ? json::Boolean(*finished)
                             : std::none_of(report.candidates.begin(), report.candidates.end(),
                                            [](const CandidateReport& candidate) {
                                              return candidate.reason == kBudgetRanOut;
                                            });
  return report;
}

}  // namespace tvm_cudnn
