#ifndef TVM_CUDNN_TESTS_CPP_LOAD_H_
#define TVM_CUDNN_TESTS_CPP_LOAD_H_

#include <malloc.h>

#include <cstdint>
#include <functional>
#include <future>
#include <vector>

namespace tvm_cudnn {

inline constexpr int64_t kMiB = 1 << 20;

inline void OnThreads(int count, const std::function<void(int)>& body) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, body, i));
  for (auto& thread : threads) thread.get();
}

/// What malloc has handed out, on all threads. Zero under a sanitizer, which has its own allocator.
inline int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_CPP_LOAD_H_
