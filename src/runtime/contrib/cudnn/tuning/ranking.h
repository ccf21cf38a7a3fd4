#ifndef TVM_CUDNN_TUNING_RANKING_H_
#define TVM_CUDNN_TUNING_RANKING_H_

#include <limits>
#include <vector>

#include "tuning/catalog.h"

namespace tvm_cudnn {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

/// Microseconds on the device, or kNever if the trial is out or was not timed.
double TimeOf(const Trial& trial);

void SortByTime(std::vector<Trial>& trials);

/// Fastest first. A near tie goes to clearly less host time, and then to less workspace.
void Rank(std::vector<Trial>& trials);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_RANKING_H_
