#ifndef TVM_CUDNN_BENCH_PACKED_CALL_H_
#define TVM_CUDNN_BENCH_PACKED_CALL_H_

#include <tvm/ffi/function.h>

#include <list>
#include <map>
#include <string>
#include <vector>

#include "plan/backend.h"
#include "tvm_cudnn/prepared.h"

namespace tvm_cudnn::bench {

/// Calls the problem's packed function through the registry, as a compiled model does.
/// Unlike other plans, it serves one thread.
class PackedCall : public Plan {
 public:
  PackedCall(const Problem& problem, DLDevice device);
  PackedCall(const PackedCall&) = delete;
  PackedCall& operator=(const PackedCall&) = delete;
  ~PackedCall() override;

  int64_t workspace_bytes() const override { return 0; }
  int64_t prepared_bytes() const override { return prepared_ ? 1 : 0; }  // It keeps a handle.
  void Prepare(const Operands& filters, void* prepared, Stream stream) const override;
  void Run(const Operands& operands, void* workspace, Stream stream) const override;

 private:
  struct Argument {
    Operand operand;
    Dims shape, strides;
    bool is_prepared;
    mutable DLTensor tensor;
  };

  tvm::ffi::Function function_;
  DLDevice device_;
  Stream outer_stream_;
  bool prepared_ = false;
  mutable std::map<const void*, PreparedFilter> filters_;
  std::string spec_;
  std::list<Argument> tensors_;
  std::vector<tvm::ffi::AnyView> arguments_;
};

}  // namespace tvm_cudnn::bench

#endif  // TVM_CUDNN_BENCH_PACKED_CALL_H_
