#ifndef TVM_CUDNN_SUPPORT_SIDE_BY_SIDE_H_
#define TVM_CUDNN_SUPPORT_SIDE_BY_SIDE_H_

#include <cstddef>
#include <functional>

namespace tvm_cudnn {

size_t CoreCount();

/// How many searches are worth running at once: while one times, others compile.
size_t SearchCount();

/// Calls `task` with each index below `count`, on several threads. The first failure ends it, and
/// is thrown. `show` hears on the caller's thread how many are done, now and then.
void SideBySide(size_t count, const std::function<void(size_t)>& task,
                const std::function<void(size_t)>& show = nullptr,
                size_t most_threads = SearchCount());

/// One of the process's cores, for as long as it lives. It waits until one is free.
class CoreLease {
 public:
  CoreLease();
  CoreLease(const CoreLease&) = delete;
  CoreLease& operator=(const CoreLease&) = delete;
  ~CoreLease();
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_SIDE_BY_SIDE_H_
