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
  size_t idle = CoreCount();
};

}  // namespace

size_t CoreCount() { return std::max(std::thread::hardware_concurrency(), 2U); }

size_t SearchCount() { return std::min(CoreCount() / 2 + 1, kMostSearches); }

void SideBySide(size_t count, const std::function<void(size_t)>& task,
                const std::function<void(size_t)>& show, size_t most_threads) {
  std::atomic<size_t> next{0};
  std::atomic<size_t> done{0};
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count; i = next++, ++done) task(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> threads(std::min(count, most_threads));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  // A signal reaches only this thread, and the others may be in a long search.
  const auto stop = [&](bool tell_others) {
    next = count;
    if (tell_others) InterruptAllThreads(true);
    for (auto& thread : threads) thread.wait();
    if (tell_others) InterruptAllThreads(false);
  };
  try {
    for (auto& thread : threads) {
      while (thread.wait_for(kPoll) != std::future_status::ready) {
        CheckInterrupt();
        if (show) show(done);
      }
    }
  } catch (const Interrupted& interrupt) {
    stop(interrupt.raised_by_host);
    throw;
  } catch (...) {
    stop(true);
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
