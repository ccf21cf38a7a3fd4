#ifndef TVM_CUDNN_SUPPORT_PROGRESS_H_
#define TVM_CUDNN_SUPPORT_PROGRESS_H_

#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace tvm_cudnn {

/// One line on standard error, if that is a terminal, from two seconds on. It is erased at the end.
class Progress {
 public:
  Progress(const char* task, size_t total) : task_(task), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (width_ > 0) std::fprintf(stderr, "\r%*s\r", width_, "");
  }

  void Show(size_t done) {
    if (Clock::now() < from_ || isatty(STDERR_FILENO) == 0) return;
    width_ = std::fprintf(stderr, "\rtvm-cudnn: %s, %zu of %zu", task_, done, total_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  const char* task_;
  size_t total_;
  Clock::time_point from_ = Clock::now() + std::chrono::seconds(2);
  int width_ = 0;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_PROGRESS_H_
