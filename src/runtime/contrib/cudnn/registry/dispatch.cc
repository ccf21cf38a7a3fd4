#include "registry/dispatch.h"

#include <algorithm>
#include <cstring>
#include <typeinfo>

#include "problem/fields.h"
#include "registry/planners.h"
#include "registry/prepared.h"
#include "registry/products.h"
#include "support/per_process.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

constexpr int kMostAxes = 64;
constexpr int64_t kCallsBeforeTuning = 100;

struct BoundCall {
  Problem problem;
  std::string name;
  Placement placement;
  Planner* planner;
  std::shared_ptr<const Plan> plan;
  /// For a plan that is borrowed from another size, the calls left until this one is tuned.
  std::unique_ptr<std::atomic<int64_t>> calls_left;
};

using CallCache = BoundedCache<const BoundCall>;

// Room for a signature, which is on the stack for all but an odd call.
class Buffer {
 public:
  char* Reserve(size_t bytes) {
    if (bytes <= usual_.size()) return usual_.data();
    odd_.resize(bytes);
    return odd_.data();
  }

 private:
  std::array<char, 2048> usual_;
  std::vector<char> odd_;
};

// Everything that binding reads: all of each DLTensor but its address, of which only the alignment
// and whether it is the output's count.
std::string_view SignatureOf(const CallOptions& options, TensorList tensors, const Policy& policy,
                             bool prepared, Buffer& buffer) {
  const std::string_view fingerprint = options.Fingerprint();
  size_t most = 4 * sizeof(uint64_t) + fingerprint.size();
  for (const DLTensor* tensor : tensors) {
    most += sizeof(DLTensor) + 2 * sizeof(int64_t) * tensor->ndim;
  }
  char* const begin = buffer.Reserve(most);
  char* end = begin;
  const auto put = [&](const auto& value) {
    std::memcpy(end, &value, sizeof(value));
    end += sizeof(value);
  };
  put(policy.id);
  put(reinterpret_cast<uintptr_t>(&typeid(options)));
  put(options.pass());
  put(prepared);
  put(fingerprint.size());
  end = std::copy(fingerprint.begin(), fingerprint.end(), end);
  for (const DLTensor* tensor : tensors) {
    const bool is_y = AddressOf(*tensor) == AddressOf(tensors[tensors.size - 1]);
    put(std::array<uint8_t, 3>{is_y, tensor->strides == nullptr,
                               static_cast<uint8_t>(AddressOf(*tensor) % kFullAlignment)});
    put(tensor->ndim);
    put(tensor->device);
    put(tensor->dtype);
    for (int axis = 0; axis < tensor->ndim; ++axis) {
      put(tensor->shape[axis]);
      if (tensor->strides != nullptr) put(tensor->strides[axis]);
    }
  }
  return {begin, static_cast<size_t>(end - begin)};
}

std::shared_ptr<const BoundCall> Bind(const Request& request, Planner& planner) {
  const Decision decision = planner.Get(request);
  const bool is_borrowed = decision.report.source == Source::kBorrowed;
  return std::make_shared<const BoundCall>(BoundCall{
      request.problem, request.problem.ToString(), Placement(request.problem), &planner,
      decision.plan,
      is_borrowed ? std::make_unique<std::atomic<int64_t>>(kCallsBeforeTuning) : nullptr});
}

// Null if there is nothing to do.
std::shared_ptr<const BoundCall> FirstCall(const CallOptions& options, TensorList tensors,
                                           const Policy& policy, bool prepared,
                                           std::string_view signature, Stream stream) {
  Request request{options.Bind(tensors), &policy, options.algo()};
  Problem& problem = request.problem;
  problem.prepared = prepared;
  if (Describe(problem, OutputOf(problem)).elements() == 0) return nullptr;
  Placement(problem).Locate(tensors);  // A bad pointer is reported before any tuning.
  Planner& planner = PlannerFor(tensors[0].device);
  request.may_time = !planner.device().IsCapturing(stream);
  request.may_borrow = !options.Recurs();
  auto call = Bind(request, planner);
  // A choice made during a capture may be untuned, and must not outlast it.
  if (request.may_time) PerProcess<CallCache>().Add(signature, call, policy.settings.cached_plans);
  return call;
}

// Counts a call on a borrowed plan. One thread tunes, while the others go on with that plan.
bool IsDueForTuning(const BoundCall& call, Stream stream) {
  return call.calls_left && !call.planner->device().IsCapturing(stream) && --*call.calls_left == 0;
}

}  // namespace

void CheckReadable(const DLTensor* tensor, std::string_view name) {
  if (tensor == nullptr) throw ValueError(Concat(name, " is null"));
  if (tensor->ndim < 0 || tensor->ndim > kMostAxes) {
    throw ValueError(Concat(name, " has ", tensor->ndim, " axes, not 0 to ", kMostAxes));
  }
  if (tensor->ndim > 0 && tensor->shape == nullptr) {
    throw ValueError(Concat(name, "'s shape is null"));
  }
}

bool SpecOptions::Recurs() const {
  const KeyValues values = ParseSpec(spec_);
  const auto given = values.find("recurs");
  return given != values.end() &&
         InContext("recurs", [&] { return ParseName<bool>(given->second, kBooleans); });
}

void Dispatch(const CallOptions& options, TensorList tensors, Stream stream) {
  const Policy& policy = Policy::Current();
  Buffer buffer;
  for (const DLTensor* tensor : tensors) CheckReadable(tensor, "a tensor");
  const bool reads_filter = options.pass() != Pass::kBackwardFilter && tensors.size > 1;
  const std::shared_ptr<FilterForms> forms = reads_filter ? FormsOf(tensors[1]) : nullptr;
  const std::string_view signature =
      SignatureOf(options, tensors, policy, forms != nullptr, buffer);
  std::shared_ptr<const BoundCall> call = PerProcess<CallCache>().Find(signature);
  if (!call) call = FirstCall(options, tensors, policy, forms != nullptr, signature, stream);
  if (!call) return;
  if (IsDueForTuning(*call, stream)) {
    call = Bind({call->problem, &policy, options.algo()}, *call->planner);
    PerProcess<CallCache>().Replace(signature, call);
  }
  const Operands operands = call->placement.Locate(tensors);
  Device& device = call->planner->device();
  const NamedRange range(device, call->name);
  const auto execute = [&](const std::shared_ptr<const Plan>& plan) {
    if (forms && plan->prepared_bytes() > 0) return forms->Execute(device, plan, operands, stream);
    device.Execute(plan, operands, stream);
  };
  try {
    execute(call->plan);
  } catch (const NoWorkspace&) {
    call->planner->RunSteppingDown({call->problem, &policy, options.algo()}, execute);
  }
}

void ReleaseMemory() {
  PerProcess<CallCache>().Clear();
  ForgetProductPlans();
  ForgetDeadConstants();
  for (Planner* planner : OpenPlanners()) planner->ReleaseMemory();
}

void Forward(std::string_view spec, const std::vector<const DLTensor*>& tensors, void* stream) {
  Dispatch(SpecOptions(Pass::kForward, spec), {tensors.data(), tensors.size()}, stream);
}

void BackwardData(std::string_view spec, const std::vector<const DLTensor*>& tensors,
                  void* stream) {
  Dispatch(SpecOptions(Pass::kBackwardData, spec), {tensors.data(), tensors.size()}, stream);
}

void BackwardFilter(std::string_view spec, const std::vector<const DLTensor*>& tensors,
                    void* stream) {
  Dispatch(SpecOptions(Pass::kBackwardFilter, spec), {tensors.data(), tensors.size()}, stream);
}

}  // namespace tvm_cudnn
