#include "support/side_by_side.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "support/interrupt.h"
#include "support/per_process.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostSearches = 8;
constexpr std::chrono::milliseconds kPoll(50);

struct Cores {
  std::mutex mutex;
  std::condition_variable freed;
  unsigned idle = std::max(std::thread::hardware_concurrency(), 2U);
};

}  // namespace

void SideBySide(size_t count, const std::function<void(size_t)>& search,
                const std::function<void(size_t)>& show) {
  std::atomic<size_t> next{0};
  std::atomic<size_t> done{0};
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count; i = next++, ++done) search(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> threads(
      std::min<size_t>({count, std::thread::hardware_concurrency() / 2 + 1, kMostSearches}));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  try {
    for (auto& thread : threads) {
      while (thread.wait_for(kPoll) != std::future_status::ready) {
        CheckInterrupt();
        if (show) show(done);
      }
    }
  } catch (const Interrupted& interrupt) {
    // A signal reaches only this thread, and the others may be in a long search.
    if (interrupt.raised_by_host) InterruptAllThreads(true);
    for (auto& thread : threads) thread.wait();
    if (interrupt.raised_by_host) InterruptAllThreads(false);
    throw;
  }
  for (auto& thread : threads) thread.get();
}

CoreLease::CoreLease() {
  Cores& cores = PerProcess<Cores>();
  std::unique_lock lock(cores.mutex);
  cores.freed.wait(lock, [&] { return cores.idle > 0; });
  --cores.idle;
}

CoreLease::~CoreLease() {
  Cores& cores = PerProcess<Cores>();
  const std::lock_guard lock(cores.mutex);
  ++cores.idle;
  cores.freed.notify_one();
}

}  // namespace tvm_cudnn
