#ifndef TVM_CUDNN_VERIFY_VERIFIER_H_
#define TVM_CUDNN_VERIFY_VERIFIER_H_

#include <future>
#include <optional>
#include <string>

#include "plan/device.h"

namespace tvm_cudnn {

struct Verdict {
  std::optional<std::string> mismatch;
  int64_t compared = 0;
  double relative_error = 0;
};

struct Sampling {
  uint64_t seed = 0;
  int64_t products = int64_t{1} << 20;  // About how much arithmetic the oracle may do.
};

/// Runs a plan on scratch operands. Checks sampled outputs against the oracle, that every output
/// was written, and that nothing was written around the output or the workspace.
Verdict Verify(Profiler& profiler, const Problem& problem, const Plan& plan, const Traits& traits,
               const Sampling& sampling = {});

/// The same, but done with the profiler when it returns, which may be long before the oracle is.
std::future<Verdict> StartVerifying(Profiler& profiler, const Problem& problem, const Plan& plan,
                                    const Traits& traits, const Sampling& sampling);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_VERIFY_VERIFIER_H_
