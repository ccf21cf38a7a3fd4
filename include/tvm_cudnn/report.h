#ifndef TVM_CUDNN_REPORT_H_
#define TVM_CUDNN_REPORT_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

/// Major, minor and patch.
using Version = std::array<int, 3>;

/// What a plan was chosen on. Versions are zero on the CPU.
struct Environment {
  std::string device;
  int sm_count = 0;
  Version compute_capability{};
  Version cuda{};
  Version cudnn{};
  Version cublas{};
  int kernels = 0;  // The version of this project's own kernels.
};

enum class Outcome {
  kChosen,
  kRunnerUp,  // Timed, and would be next.
  kUntried,
  kFiltered,  // By a setting.
  kDenied,    // By a denylist rule, or by the mark of an earlier fault.
  kFailed,    // Unsupported, or could not be built or run.
  kWrong,     // Failed verification.
};

enum class Source { kTuned, kUntuned, kStored, kForced, kBorrowed };

std::string_view Name(Outcome outcome);
std::string_view Name(Source source);

struct CandidateReport {
  std::string id;
  Outcome outcome = Outcome::kUntried;
  std::optional<double> time_us = std::nullopt;
  std::optional<int64_t> workspace_bytes = std::nullopt;
  bool verified = false;
  std::string reason = {};
  bool transform = false;  // Winograd or FFT, which are not exact even on small integers.
};

/// How a problem got its plan.
struct Report {
  /// Null for a search that failed, and for a store's record of faults.
  const CandidateReport* chosen() const;
  std::string ToString() const;
  std::string ToJson() const;

  Problem problem;
  Environment environment;
  Source source = Source::kTuned;
  std::vector<CandidateReport> candidates =
      {};               // The chosen one, then runners-up, then the others.
  int plans_built = 0;  // By this process.
  int plans_timed = 0;
  bool in_store = false;
  double elapsed_ms = 0;
  bool finished = true;  // False if the budget cut the search short.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REPORT_H_
