#include "registry/dispatch.h"

#include <algorithm>
#include <cstring>
#include <typeinfo>

#include "problem/chain.h"
#include "problem/fields.h"
#include "registry/planners.h"
#include "registry/prepared.h"
#include "registry/products.h"
#include "registry/recurrence.h"
#include "support/per_process.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

constexpr int kMostAxes = 64;
constexpr size_t kMostChains = 1024;

struct BoundCall {
  Problem problem;
  std::string name;
  Placement placement;
  Planner* planner;
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<Recurrence> borrowed;  // Set if the plan is another size's.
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
                             uint64_t prepared, Buffer& buffer) {
  const std::string_view fingerprint = options.Fingerprint();
  size_t most = 5 * sizeof(uint64_t) + fingerprint.size();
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

std::shared_ptr<const BoundCall> Bind(const Request& request, Planner& planner,
                                      const CallOptions& options, TensorList tensors) {
  const Decision decision = planner.Get(request);
  const bool is_borrowed = decision.report.source == Source::kBorrowed;
  return std::make_shared<const BoundCall>(BoundCall{
      request.problem, request.problem.ToString(), Placement(request.problem), &planner,
      decision.plan,
      is_borrowed ? std::make_unique<Recurrence>(options, tensors, *request.policy) : nullptr});
}

// Null if there is nothing to do.
std::shared_ptr<const BoundCall> FirstCall(const CallOptions& options, TensorList tensors,
                                           const Policy& policy, uint64_t prepared,
                                           std::string_view signature, Stream stream) {
  Request request{options.Bind(tensors), &policy, options.algo()};
  Problem& problem = request.problem;
  for (size_t i = 0; i < MemberCount(problem); ++i) {
    MemberOf(problem, i).prepared = (prepared >> i & 1) != 0;
  }
  if (Describe(problem, OutputOf(problem)).elements() == 0) return nullptr;
  Placement(problem).Locate(tensors);  // A bad pointer is reported before any tuning.
  Planner& planner = PlannerFor(tensors[0].device);
  request.may_time = !planner.device().IsCapturing(stream);
  request.may_borrow = !options.Recurs() && !options.HasOwnKernels();
  auto call = Bind(request, planner, options, tensors);
  // A choice made during a capture may be untuned, and must not outlast it.
  if (request.may_time) PerProcess<CallCache>().Add(signature, call, policy.settings.cached_plans);
  return call;
}

// Counts a call on a borrowed plan. One thread tunes, while the others go on with that plan.
bool IsDueForTuning(const BoundCall& call, Stream stream) {
  return call.borrowed && !call.planner->device().IsCapturing(stream) && call.borrowed->IsDue();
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

const std::vector<size_t>& CallOptions::Filters() const {
  static const auto* const places = new std::array<std::vector<size_t>, 2>{{{}, {1}}};
  return places->at(pass_ == Pass::kBackwardFilter ? 0 : 1);
}

std::shared_ptr<const ChainOptions> ChainOptions::Of(std::string_view text) {
  auto& known = PerProcess<BoundedCache<const ChainOptions>>();
  if (auto options = known.Find(text)) return options;
  return known.Add(text, std::make_shared<const ChainOptions>(Problem::Parse(text)), kMostChains);
}

ChainOptions::ChainOptions(Problem chain)
    : CallOptions(chain.pass), chain_(std::move(chain)), text_(chain_.ToString()) {
  if (chain_.pass != Pass::kForward || chain_.in_place) {
    throw ValueError("a chain's members are forward passes, and not in place");
  }
  const std::vector<Operand> operands = OperandsOf(chain_);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].role == Role::kW) filters_.push_back(i);
  }
}

bool SpecOptions::Recurs() const {
  const KeyValues values = ParseSpec(spec_);
  const auto given = values.find("recurs");
  return given != values.end() &&
         InContext("recurs", [&] { return ParseName<bool>(given->second, kBooleans); });
}

bool Dispatch(const CallOptions& options, TensorList tensors, Stream stream) {
  const Policy& policy = Policy::Current();
  Buffer buffer;
  for (const DLTensor* tensor : tensors) CheckReadable(tensor, "a tensor");
  FilterForms::List forms;
  uint64_t prepared = 0;  // A bit for each member.
  const std::vector<size_t>& filters = options.Filters();
  for (size_t i = 0; i < filters.size() && filters[i] < tensors.size; ++i) {
    if (auto own = FormsOf(tensors[filters[i]])) {
      forms.push_back(std::move(own));
      prepared |= uint64_t{1} << i;
    }
  }
  const std::string_view signature = SignatureOf(options, tensors, policy, prepared, buffer);
  std::shared_ptr<const BoundCall> call = PerProcess<CallCache>().Find(signature);
  if (!call && options.HasOwnKernels() &&
      IsLeftToCaller(options, tensors, policy, signature, stream)) {
    return false;
  }
  if (!call) call = FirstCall(options, tensors, policy, prepared, signature, stream);
  if (!call) return true;
  if (IsDueForTuning(*call, stream)) {
    call = Bind({call->problem, &policy, options.algo()}, *call->planner, options, tensors);
    PerProcess<CallCache>().Replace(signature, call);
  }
  const Operands operands = call->placement.Locate(tensors);
  Device& device = call->planner->device();
  const NamedRange range(device, call->name);
  const auto execute = [&](const std::shared_ptr<const Plan>& plan) {
    if (!forms.empty() && plan->prepared_bytes() > 0) {
      return FilterForms::Execute(forms, device, plan, operands, stream);
    }
    device.Execute(plan, operands, stream);
  };
  try {
    execute(call->plan);
  } catch (const NoWorkspace&) {
    call->planner->RunSteppingDown({call->problem, &policy, options.algo()}, execute);
  }
  return true;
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

void ForwardChain(std::string_view chain, const std::vector<const DLTensor*>& tensors,
                  void* stream) {
  Dispatch(*ChainOptions::Of(chain), {tensors.data(), tensors.size()}, stream);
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
