#ifndef TVM_CUDNN_TUNING_PLANNER_H_
#define TVM_CUDNN_TUNING_PLANNER_H_

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "support/bounded_cache.h"
#include "tuning/decision.h"

namespace tvm_cudnn {

/// The plan cache of one device. Each problem is decided once, and different ones side by side.
class Planner {
 public:
  static constexpr size_t kMostReports = 4096;

  using Execution = std::function<void(const std::shared_ptr<const Plan>&)>;

  explicit Planner(Platform platform) : platform_(std::move(platform)) {}

  Device& device() const { return *platform_.device; }
  const Platform& platform() const { return platform_; }

  /// The plan copies any operands that are not plain. The report is of the problem after that.
  Decision Get(const Request& request);

  /// Whether the layer's sizes keep changing, this one is new, and the settings allow any plan.
  bool IsFurtherSize(const Request& request);

  /// For a call whose workspace could not be had: runs plans that need ever less, until one fits.
  /// Throws OutOfMemory if none does, or if the settings forbid another plan.
  void RunSteppingDown(Request request, const Execution& execute);

  /// Drops every plan that nothing else holds, and the device's scratch memory.
  void ReleaseMemory();

  /// The latest decisions, in order.
  std::vector<Report> History();

 private:
  struct Slot {
    Decision decision() const { return {plan, traits, *report}; }

    std::mutex deciding;
    std::atomic<bool> decided{false};  // The rest never changes once this is set.
    std::shared_ptr<const Plan> plan;
    Traits traits;
    std::shared_ptr<const Report> report;
    std::optional<Decision> borrowed;  // Until then. `deciding` guards it.
  };

  Decision GetPlain(const Request& request);
  Decision DecideUnlessFaulted(const Request& request);
  void Remember(std::shared_ptr<const Report> report);

  const Platform platform_;
  BoundedCache<Slot> slots_;
  KnownSizes sizes_;
  std::mutex history_mutex_;
  std::deque<std::shared_ptr<const Report>> history_;
  std::atomic<bool> faulted_{false};
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_PLANNER_H_
