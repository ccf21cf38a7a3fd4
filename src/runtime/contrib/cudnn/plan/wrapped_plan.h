#ifndef TVM_CUDNN_PLAN_WRAPPED_PLAN_H_
#define TVM_CUDNN_PLAN_WRAPPED_PLAN_H_

#include <memory>
#include <string>
#include <utility>

#include "plan/backend.h"

namespace tvm_cudnn {

/// Steps around another plan. The first `own_bytes` of the workspace are theirs.
class WrappedPlan : public Plan {
 public:
  int64_t workspace_bytes() const override { return own_bytes_ + inner_->workspace_bytes(); }
  std::string Compiled() const override { return inner_->Compiled(); }

  int64_t prepared_bytes() const override { return inner_->prepared_bytes(); }
  void Prepare(const Operands& filters, void* prepared, Stream stream) const override {
    inner_->Prepare(filters, prepared, stream);
  }

 protected:
  WrappedPlan(std::shared_ptr<const Plan> inner, int64_t own_bytes)
      : own_bytes_(own_bytes), inner_(std::move(inner)) {}

  void RunInner(const Operands& operands, void* workspace, Stream stream) const {
    inner_->Run(operands, static_cast<char*>(workspace) + own_bytes_, stream);
  }

  const Plan& inner() const { return *inner_; }

  int64_t own_bytes_;

 private:
  std::shared_ptr<const Plan> inner_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_WRAPPED_PLAN_H_
