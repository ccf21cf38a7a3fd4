#include "support/interrupt.h"

#include <sys/syscall.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

namespace tvm_cudnn {
namespace {

using Clock = std::chrono::steady_clock;

// Asking Python takes its global lock, for which a busy thread may make us wait 5 ms.
constexpr std::chrono::milliseconds kPeriod(50);

std::atomic<bool> all_interrupted{false};

}  // namespace

void CheckInterrupt() {
  if (all_interrupted) throw Interrupted(false);
  thread_local Clock::time_point next;
  if (Clock::now() < next) return;
  next = Clock::now() + kPeriod;
  if (syscall(SYS_gettid) == getpid() && TVMFFIEnvCheckSignals() != 0) throw Interrupted(true);
}

void InterruptAllThreads(bool on) { all_interrupted = on; }

}  // namespace tvm_cudnn
