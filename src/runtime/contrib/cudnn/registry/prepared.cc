#include "registry/prepared.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <shared_mutex>
#include <unordered_map>

#include "plan/wrapped_plan.h"
#include "problem/binding.h"
#include "problem/dtype.h"
#include "registry/dispatch.h"
#include "registry/planners.h"
#include "support/per_process.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

namespace ffi = tvm::ffi;

// Each size of a layer has its own plan, so a filter's forms need a bound.
constexpr size_t kMostForms = 4;

class PreparingPlan : public WrappedPlan {
 public:
  explicit PreparingPlan(const std::shared_ptr<const Plan>& plan)
      : WrappedPlan(plan, AlignUp(plan->prepared_bytes())) {}

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands prepared = operands;
    prepared.prepared = workspace;
    Prepare(operands, workspace, stream);
    RunInner(prepared, workspace, stream);
  }
};

struct Filter {
  bool IsDead() const { return constant && constant->expired(); }

  std::shared_ptr<FilterForms> forms = std::make_shared<FilterForms>();
  std::optional<ffi::WeakObjectPtr<ffi::Object>> constant = std::nullopt;
};

struct Filters {
  // Freeing a form waits for the device, so the caller drops the one that was there.
  Filter Put(uintptr_t address, std::optional<Filter> filter) {
    const std::lock_guard lock(mutex);
    auto old = by_address.extract(address);
    if (filter) by_address.emplace(address, *std::move(filter));
    any = !by_address.empty();
    return old ? std::move(old.mapped()) : Filter{nullptr};
  }

  std::shared_mutex mutex;
  std::unordered_map<uintptr_t, Filter>
      by_address;  // The host and the GPUs share one address space.
  std::atomic<bool> any{false};
};

// Dense, with the axes in the order in which they lie in memory.
Dims StridesLike(const TensorDesc& tensor) {
  std::vector<size_t> axes(tensor.dims.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  std::stable_sort(axes.begin(), axes.end(), [&](size_t a, size_t b) {
    return std::abs(tensor.strides[a]) < std::abs(tensor.strides[b]);
  });
  Dims strides(axes.size());
  int64_t step = 1;
  for (const size_t axis : axes) {
    strides[axis] = step;
    step *= tensor.dims[axis];
  }
  return strides;
}

TensorDesc DescribeFilter(const DLTensor& w) {
  CheckReadable(&w, "w");
  if (w.ndim < 3 || w.ndim > 5) throw ValueError(Concat("w has ", w.ndim, " axes, not 3, 4 or 5"));
  TensorDesc given{TypeOf(w, "w"), {w.shape, w.shape + w.ndim}};
  double elements = 1;
  for (const int64_t extent : given.dims) {
    elements *= static_cast<double>(std::max<int64_t>(extent, 0));
  }
  if (elements < 1 || elements > kMostElements) {
    throw ValueError(
        Concat("w has shape ", Join(given.dims, "x"), ", but needs 1 to 2^48 elements"));
  }
  if (w.data == nullptr) throw ValueError("w's data pointer is null");
  if (AddressOf(w) % SizeOf(given.dtype) != 0) throw ValueError("w is not aligned to its elements");
  given.strides = w.strides != nullptr ? Dims(w.strides, w.strides + w.ndim)
                                       : DenseStrides(given.dims, Layout::kChannelsFirst);
  for (size_t axis = 0; axis < given.dims.size(); ++axis) {
    if (given.dims[axis] == 1) given.strides[axis] = 1;  // It means nothing.
    if (std::abs(static_cast<double>(given.strides[axis])) * static_cast<double>(given.dims[axis]) >
        kMostElements) {
      throw ValueError("w's strides reach further than 2^48 elements");
    }
  }
  return given;
}

}  // namespace

void FilterForms::Execute(const List& filters, Device& device,
                          const std::shared_ptr<const Plan>& plan, Operands operands,
                          Stream stream) {
  std::unique_lock lock(filters.front()->mutex_);
  std::vector<Form>& forms = filters.front()->forms_;
  const auto same = [](const auto& a, const auto& b) {
    return !a.owner_before(b) && !b.owner_before(a);
  };
  auto form = std::find_if(forms.begin(), forms.end(), [&](const Form& each) {
    return same(each.plan, plan) && std::equal(filters.begin(), filters.end(), each.filters.begin(),
                                               each.filters.end(), same);
  });
  if (form == forms.end()) {
    const auto is_dead = [](const Form& each) {
      return each.plan.expired() ||
             std::any_of(each.filters.begin(), each.filters.end(),
                         [](const auto& filter) { return filter.expired(); });
    };
    forms.erase(std::remove_if(forms.begin(), forms.end(), is_dead), forms.end());
    const auto fill = [&](char* memory, Stream on) { plan->Prepare(operands, memory, on); };
    std::shared_ptr<char> memory;
    try {
      if (forms.size() < kMostForms) memory = device.Keep(plan->prepared_bytes(), fill, stream);
    } catch (const OutOfMemory&) {  // The workspace's pool may still have room.
    }
    if (!memory) {
      lock.unlock();
      return device.Execute(std::make_shared<PreparingPlan>(plan), operands, stream);
    }
    form = forms.insert(forms.end(), {plan, std::move(memory), {filters.begin(), filters.end()}});
  }
  operands.prepared = form->memory.get();
  lock.unlock();
  device.Execute(plan, operands, stream);
}

std::shared_ptr<FilterForms> FormsOf(const DLTensor& filter) {
  Filters& filters = PerProcess<Filters>();
  if (!filters.any) return nullptr;
  const std::shared_lock lock(filters.mutex);
  const auto found = filters.by_address.find(AddressOf(filter));
  return found == filters.by_address.end() || found->second.IsDead() ? nullptr
                                                                     : found->second.forms;
}

void AdoptConstant(const ffi::Tensor& filter) {
  const DLTensor& tensor = *filter.GetDLTensorPtr();
  if (tensor.data == nullptr || FormsOf(tensor)) return;
  ForgetDeadConstants();
  Filter adopted;
  adopted.constant.emplace(ffi::details::ObjectUnsafe::ObjectPtrFromObjectRef<ffi::Object>(filter));
  Filters& filters = PerProcess<Filters>();
  const std::lock_guard lock(filters.mutex);
  filters.by_address.emplace(AddressOf(tensor),
                             std::move(adopted));  // Another thread may be first.
  filters.any = true;
}

void ForgetDeadConstants() {
  Filters& filters = PerProcess<Filters>();
  std::vector<Filter> dead;
  const std::lock_guard lock(filters.mutex);
  for (auto each = filters.by_address.begin(); each != filters.by_address.end();) {
    if (each->second.IsDead()) {
      dead.push_back(std::move(each->second));
      each = filters.by_address.erase(each);
    } else {
      ++each;
    }
  }
}

struct PreparedFilter::Snapshot {
  Snapshot(const DLTensor& w, Stream stream) : tensor(w) {
    const TensorDesc given = DescribeFilter(w);
    layout = {given.dtype, given.dims, StridesLike(given)};
    Device& device = PlannerFor(w.device).device();
    if (device.IsCapturing(stream)) {
      throw RuntimeError("a filter cannot be prepared during a capture");
    }
    const char* source = static_cast<const char*>(w.data) + w.byte_offset;
    const auto copy = [&](char* target, Stream on) {
      device.Copy(given, source, layout, target, on);
    };
    memory = device.Keep(layout.dense_bytes(), copy, stream);
    tensor.data = memory.get();
    tensor.byte_offset = 0;
    tensor.shape = layout.dims.data();
    tensor.strides = layout.strides.data();
    PerProcess<Filters>().Put(AddressOf(tensor), Filter());
  }
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() { PerProcess<Filters>().Put(AddressOf(tensor), std::nullopt); }

  DLTensor tensor;
  TensorDesc layout{};
  std::shared_ptr<char> memory;
};

PreparedFilter::PreparedFilter(const DLTensor& w, void* stream)
    : snapshot_(std::make_shared<Snapshot>(w, stream)) {}

const DLTensor* PreparedFilter::tensor() const { return &snapshot_->tensor; }

ffi::Tensor AsTensor(const PreparedFilter& filter) {
  struct Managed : DLManagedTensorVersioned {
    PreparedFilter filter;
  };
  const auto release = [](DLManagedTensorVersioned* self) { delete static_cast<Managed*>(self); };
  return ffi::Tensor::FromDLPackVersioned(new Managed{
      {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, nullptr, release, 0, *filter.tensor()},
      filter});
}

}  // namespace tvm_cudnn
