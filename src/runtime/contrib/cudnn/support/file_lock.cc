#include "support/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "support/interrupt.h"

namespace tvm_cudnn {

// It polls, because flock cannot wait for a limited time.
FileLock::FileLock(std::filesystem::path path, std::chrono::milliseconds patience)
    : path_(std::move(path)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!Try()) {
    if (std::chrono::steady_clock::now() >= deadline) {
      unlink(path_.c_str());
      Try();
      return;
    }
    CheckInterrupt();
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  if (HasTheFile()) unlink(path_.c_str());
  close(descriptor_);
}

bool FileLock::Try() {
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (descriptor_ < 0) return true;
  const bool locked = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  const bool unsupported = !locked && errno != EWOULDBLOCK && errno != EINTR;
  if (unsupported || (locked && HasTheFile())) return true;
  close(descriptor_);
  descriptor_ = -1;
  return false;
}

// The holder before may have removed the file between our opening and our locking it.
bool FileLock::HasTheFile() const {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor_, &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace tvm_cudnn
