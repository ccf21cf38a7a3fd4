#ifndef TVM_CUDNN_VERIFY_STATISTICS_H_
#define TVM_CUDNN_VERIFY_STATISTICS_H_

#include <optional>
#include <string>

#include "plan/scratch.h"

namespace tvm_cudnn {

/// Compares a member's statistics with those of its result as that was stored, for some samples
/// and channels. The oracle could not afford every output of a channel.
std::optional<std::string> StatisticsMismatch(Profiler& profiler, const Problem& member,
                                              const GuardedBuffer& result,
                                              const GuardedBuffer& statistics, uint64_t seed);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_VERIFY_STATISTICS_H_
