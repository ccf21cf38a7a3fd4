#include "registry/recurrence.h"

#include "registry/planners.h"
#include "support/bounded_cache.h"
#include "support/per_process.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kCallsBeforeTuning = 100;
// Where sizes are spread more thinly, tuning them all would take longer than it ever saves.
constexpr int64_t kMostRecurringSizes = 10;

// For each layer that has met a size with no plan of its own, the calls at such sizes.
struct ChangingLayers : BoundedCache<std::atomic<int64_t>> {};

std::string LayerKey(const CallOptions& options, TensorList tensors, const Policy& policy) {
  const DLTensor& filter = tensors[options.pass() == Pass::kBackwardFilter ? tensors.size - 1 : 1];
  const Dims kind = {static_cast<int64_t>(options.pass()), filter.device.device_type,
                     filter.device.device_id, filter.dtype.code, filter.dtype.bits};
  return Concat(policy.id, " ", Join(kind, " "), " ",
                Join(Dims(filter.shape, filter.shape + filter.ndim), "x"), " ",
                options.Fingerprint());
}

}  // namespace

Recurrence::Recurrence(const CallOptions& options, TensorList tensors, const Policy& policy)
    : layer_calls_(PerProcess<ChangingLayers>().Add(LayerKey(options, tensors, policy),
                                                    std::make_shared<std::atomic<int64_t>>(0),
                                                    policy.settings.cached_plans)),
      last_look_(layer_calls_->load()) {}

bool Recurrence::IsDue() {
  const int64_t now = ++*layer_calls_;
  return ++calls_ % kCallsBeforeTuning == 0 &&
         now - last_look_.exchange(now) <= kCallsBeforeTuning * kMostRecurringSizes &&
         !was_due_.exchange(true);
}

bool IsLeftToCaller(const CallOptions& options, TensorList tensors, const Policy& policy,
                    std::string_view signature, Stream stream) {
  auto& sizes = PerProcess<BoundedCache<Recurrence>>();
  Planner& planner = PlannerFor(tensors[0].device);
  std::shared_ptr<Recurrence> size = sizes.Find(signature);
  if (!size) {
    if (!PerProcess<ChangingLayers>().Find(LayerKey(options, tensors, policy)) &&
        !planner.IsFurtherSize({options.Bind(tensors), &policy})) {
      return false;
    }
    size = sizes.Add(signature, std::make_shared<Recurrence>(options, tensors, policy),
                     policy.settings.cached_plans);
  }
  return !size->was_due() && (planner.device().IsCapturing(stream) || !size->IsDue());
}

}  // namespace tvm_cudnn
