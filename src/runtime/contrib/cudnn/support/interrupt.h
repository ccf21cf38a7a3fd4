#ifndef TVM_CUDNN_SUPPORT_INTERRUPT_H_
#define TVM_CUDNN_SUPPORT_INTERRUPT_H_

#include <cstdint>
#include <exception>

namespace tvm_cudnn {

/// Not a RuntimeError, so that nothing takes it for the failure of a candidate.
struct Interrupted : std::exception {
  explicit Interrupted(bool raised) : raised_by_host(raised) {}
  const char* what() const noexcept override { return "interrupted"; }

  bool raised_by_host;  // A signal handler has set an exception, such as KeyboardInterrupt.
};

/// Lets the host language run its signal handlers, and throws Interrupted if one of them raises.
void CheckInterrupt();

/// Handlers run on the main thread only. While this is on, the check throws on every thread.
void InterruptAllThreads(bool on);

/// For loops whose steps are too short to check each.
class InterruptPoll {
 public:
  void After(int64_t operations = 1) {
    operations_ += operations;
    if (operations_ < kOperationsBetweenChecks) return;
    operations_ = 0;
    CheckInterrupt();
  }

 private:
  static constexpr int64_t kOperationsBetweenChecks = 1 << 18;
  int64_t operations_ = 0;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_INTERRUPT_H_
