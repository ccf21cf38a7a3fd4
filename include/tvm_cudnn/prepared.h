#ifndef TVM_CUDNN_PREPARED_H_
#define TVM_CUDNN_PREPARED_H_

#include <dlpack/dlpack.h>

#include <memory>

namespace tvm_cudnn {

/// A snapshot of a filter, which plans may pack once and for all. Copies of the handle share it,
/// and its memory goes with the last of them.
class PreparedFilter {
 public:
  /// Copies `w` on the stream, and waits for that. The stream must not be capturing.
  explicit PreparedFilter(const DLTensor& w, void* stream = nullptr);

  /// Stands for the filter in `Forward` and `BackwardData`. Nothing may write to it.
  const DLTensor* tensor() const;

 private:
  struct Snapshot;
  std::shared_ptr<const Snapshot> snapshot_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PREPARED_H_
