#ifndef TVM_CUDNN_REGISTRY_DISPATCH_H_
#define TVM_CUDNN_REGISTRY_DISPATCH_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/backend.h"
#include "problem/binding.h"

namespace tvm_cudnn {

/// The arguments of a call other than its tensors.
class CallOptions {
 public:
  explicit CallOptions(Pass pass) : pass_(pass) {}
  virtual ~CallOptions() = default;

  Pass pass() const { return pass_; }

  /// Bytes that differ whenever the options do. A warm call looks at nothing else.
  virtual std::string_view Fingerprint() const = 0;

  /// Validates the call.
  virtual Problem Bind(TensorList tensors) const = 0;

  virtual std::optional<int> algo() const { return std::nullopt; }

  /// Whether the caller knows that this size will keep coming back.
  virtual bool Recurs() const { return false; }

  /// Whether the caller can run the call itself. It then gets those that would borrow a plan, since
  /// verifying one takes longer than a hundred calls save.
  virtual bool HasOwnKernels() const { return false; }

  /// Where each member's filter stands among the tensors.
  virtual const std::vector<size_t>& Filters() const;

 private:
  Pass pass_;
};

/// Options in the text form.
class SpecOptions : public CallOptions {
 public:
  SpecOptions(Pass pass, std::string_view spec) : CallOptions(pass), spec_(spec) {}
  std::string_view Fingerprint() const override { return spec_; }
  Problem Bind(TensorList tensors) const override {
    return BindProblem(pass(), ParseSpec(spec_), tensors);
  }
  bool Recurs() const override;

 private:
  std::string_view spec_;
};

/// A chain's text, which says everything but how the tensors lie in memory.
class ChainOptions : public CallOptions {
 public:
  /// A text that was seen before is not read again.
  static std::shared_ptr<const ChainOptions> Of(std::string_view text);

  explicit ChainOptions(Problem chain);

  const Problem& chain() const { return chain_; }
  std::string_view Fingerprint() const override { return text_; }
  Problem Bind(TensorList tensors) const override { return BindChain(chain_, tensors); }
  bool Recurs() const override { return true; }
  const std::vector<size_t>& Filters() const override { return filters_; }

 private:
  Problem chain_;
  std::string text_;
  std::vector<size_t> filters_;
};

/// Throws ValueError unless there is a tensor whose shape can be read.
void CheckReadable(const DLTensor* tensor, std::string_view name);

/// Runs a convolution. A call like an earlier one goes straight to its plan. False if it is
/// left to a caller who HasOwnKernels.
bool Dispatch(const CallOptions& options, TensorList tensors, Stream stream);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_REGISTRY_DISPATCH_H_
