#include "plan/timing_turn.h"

#include <unistd.h>

#include "support/text.h"

namespace tvm_cudnn {

// Not in the store: workers on one GPU may have different stores, or none.
FileLock TakeTurnToTime(const Device& device) {
  constexpr std::chrono::seconds kPatience(20);
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error || device.identity().empty()) return {};
  return {folder / Concat("tvm-cudnn-", geteuid(), "-", device.identity(), ".lock"), kPatience};
}

}  // namespace tvm_cudnn
