#include <new>

#include "device/starting_gate.h"
#include "device/status.h"

namespace tvm_cudnn {
namespace {

constexpr uint64_t kSignals = 256;

__device__ uint64_t Nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void Await(const volatile uint64_t* signal, uint64_t ticket, uint64_t patience_ns) {
  const uint64_t start = Nanoseconds();
  while (*signal < ticket && Nanoseconds() - start < patience_ns) __nanosleep(1000);
}

// In host memory that every GPU can read. It is never freed, since that synchronizes the device.
std::atomic<uint64_t>* Signals() {
  static auto* const signals = [] {
    void* memory = nullptr;
    CheckStatus(cudaHostAlloc(&memory, kSignals * sizeof(uint64_t),
                              cudaHostAllocPortable | cudaHostAllocMapped),
                "cudaHostAlloc");
    return new (memory) std::atomic<uint64_t>[kSignals]();
  }();
  return signals;
}

uint64_t NextTicket() {
  static std::atomic<uint64_t> tickets{0};
  return ++tickets;
}

}  // namespace

StartingGate::StartingGate(cudaStream_t stream, std::chrono::nanoseconds patience)
    : ticket_(NextTicket()), signal_(Signals() + ticket_ % kSignals) {
  Await<<<1, 1, 0, stream>>>(reinterpret_cast<const uint64_t*>(signal_), ticket_, patience.count());
  CheckStatus(cudaGetLastError(), "launching a kernel");
}

}  // namespace tvm_cudnn
