#ifndef TVM_CUDNN_SUPPORT_FILE_LOCK_H_
#define TVM_CUDNN_SUPPORT_FILE_LOCK_H_

#include <chrono>
#include <filesystem>

namespace tvm_cudnn {

/// Makes processes and threads take turns. It only saves work or noise, so it never fails: where
/// the file cannot be made or locked, nothing is held. The lock ends with its process, and the
/// file is there only while it is held or after a crash.
class FileLock {
 public:
  /// Holds nothing.
  FileLock() = default;

  /// After `patience`, takes the lock away from its holder, which may have been stopped.
  /// Throws Interrupted.
  FileLock(std::filesystem::path path, std::chrono::milliseconds patience);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  /// False if it is worth trying again.
  bool Try();
  bool HasTheFile() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_FILE_LOCK_H_
