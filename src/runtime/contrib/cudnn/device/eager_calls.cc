#include "device/eager_calls.h"

#include <algorithm>
#include <utility>

namespace tvm_cudnn {
namespace {

// Nothing tells us when a stream is destroyed, so what stays with streams is bounded.
constexpr size_t kMostStreams = 256;
constexpr int64_t kMostKeptBytes = int64_t{128} << 20;
constexpr size_t kPlansToAFence = 64;

}  // namespace

// An allocation and an event for each call are as safe, but cost microseconds of host time.
void EagerCalls::Run(const std::shared_ptr<const Plan>& plan, const Operands& operands,
                     cudaStream_t stream) {
  const std::shared_ptr<StreamState> state = StateOf(stream);
  std::unique_lock<std::mutex> lock;
  if (state) lock = std::unique_lock(state->enqueuing);
  if (state && !state->closed) {
    Plans& plans = state->plans;
    if (std::find(plans.begin(), plans.end(), plan) == plans.end()) plans.push_back(plan);
    Enqueue(*plan, operands, stream, state.get());
    if (plans.size() < kPlansToAFence) return;
    AddFence(plans, stream);
    lock.unlock();
  } else {
    Plans plans = {plan};
    Enqueue(*plan, operands, stream, nullptr);
    AddFence(plans, stream);
  }
  DropPassedFences();
}

std::shared_ptr<EagerCalls::StreamState> EagerCalls::StateOf(cudaStream_t stream) {
  unsigned long long id = 0;
  CheckStatus(cudaStreamGetId(stream, &id), "cudaStreamGetId");
  const std::lock_guard lock(mutex_);
  if (const auto found = streams_.find(id); found != streams_.end()) return found->second;
  if (streams_.size() == kMostStreams) return nullptr;
  return streams_[id] = std::make_shared<StreamState>();
}

void EagerCalls::Enqueue(const Plan& plan, const Operands& operands, cudaStream_t stream,
                         StreamState* state) {
  const int64_t bytes = plan.workspace_bytes();
  if (bytes == 0) return plan.Run(operands, nullptr, stream);
  if (state != nullptr && (state->bytes >= bytes || Grow(*state, bytes, stream))) {
    return plan.Run(operands, state->memory, stream);
  }
  plan.Run(operands, pool_.AllocateOwned(bytes, stream).get(), stream);
}

bool EagerCalls::Grow(StreamState& state, int64_t bytes, cudaStream_t stream) {
  if (kept_bytes_ + bytes - state.bytes > kMostKeptBytes) return false;
  if (state.memory != nullptr) pool_.Free(std::exchange(state.memory, nullptr), stream);
  kept_bytes_ -= std::exchange(state.bytes, 0);
  state.memory = pool_.Allocate(bytes, stream);
  kept_bytes_ += state.bytes = bytes;
  return true;
}

void EagerCalls::AddFence(Plans& plans, cudaStream_t stream) {
  OwnedEvent event = NewEvent();
  CheckStatus(cudaEventRecord(event.get(), stream), "cudaEventRecord");
  const std::lock_guard lock(mutex_);
  fences_.push_back({std::move(event), std::exchange(plans, {})});
}

// Looking at two for each one added keeps up, and a stalled stream slows no call down.
void EagerCalls::DropPassedFences() {
  const GuestScope scope(ordinal_);
  std::vector<Fence> passed;
  const std::lock_guard lock(mutex_);
  for (int i = 0; i < 2 && !fences_.empty(); ++i) {
    Fence fence = std::move(fences_.front());
    fences_.pop_front();
    if (cudaEventQuery(fence.event.get()) == cudaSuccess) {
      passed.push_back(std::move(fence));
    } else {
      cudaGetLastError();
      fences_.push_back(std::move(fence));
    }
  }
}

void EagerCalls::Release() {
  // If a capture forbids waiting, it fails here, with nothing let go.
  CheckStatus(cudaDeviceSynchronize(), "waiting for the GPU");
  std::unique_lock lock(mutex_);
  const auto streams = std::exchange(streams_, {});
  const auto fences = std::exchange(fences_, {});
  lock.unlock();
  for (const auto& [id, state] : streams) {
    const std::lock_guard enqueuing(state->enqueuing);
    state->closed = true;
    kept_bytes_ -= state->bytes;
  }
  CheckStatus(cudaDeviceSynchronize(), "waiting for the GPU");
  const OwnedStream stream = NewStream();
  for (const auto& [id, state] : streams) {
    if (state->memory != nullptr) pool_.Free(state->memory, stream.get());
  }
  CheckStatus(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
}

}  // namespace tvm_cudnn
