#include "rewrites/unfuse.h"

#include "plan/wrapped_plan.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tvm_cudnn {
namespace {

// The sums must be no coarser than the output, and must not saturate.
DType SumsType(const Problem& problem) {
  const bool same = problem.out_dtype == problem.dtype && SizeOf(problem.dtype) > 1;
  // A scale is how a caller brings sums into float16's range, so few of them may be in it.
  const bool may_overflow = problem.dtype == DType::kFloat16 && HasStep(problem, StepKind::kScale);
  return same && !may_overflow ? problem.dtype : DefaultAccumulator(problem.dtype);
}

class UnfusedPlan : public WrappedPlan {
 public:
  UnfusedPlan(const Problem& problem, std::shared_ptr<const Plan> inner, Device& device)
      : WrappedPlan(std::move(inner), 0),
        epilogue_(FlatEpilogue::Of(problem)),
        sums_dtype_(SumsType(problem)),
        device_(device) {
    if (sums_dtype_ == DType::kFloat16) origin_.emplace(problem);
    if (problem.in_place || sums_dtype_ != problem.out_dtype) {
      own_bytes_ = AlignUp(epilogue_.elements * SizeOf(sums_dtype_));
    }
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands bare = operands;
    if (own_bytes_ > 0) bare[epilogue_.output] = workspace;  // Else the sums go straight there.
    RunInner(bare, workspace, stream);
    const Sums sums{sums_dtype_, bare[epilogue_.output], origin_ ? &*origin_ : nullptr};
    device_.ApplyEpilogue(epilogue_, sums, operands, stream);
  }

 private:
  FlatEpilogue epilogue_;
  DType sums_dtype_;
  std::optional<FlatConvolution> origin_;
  Device& device_;
};

}  // namespace

std::optional<Problem> Unfuse::Apply(const Problem& problem) const {
  const bool only_converts = problem.epilogue.empty();
  if (only_converts && (IsInteger(problem.out_dtype) || SumsType(problem) == problem.out_dtype)) {
    return std::nullopt;
  }
  Problem bare = problem;
  bare.epilogue.clear();
  bare.out_dtype = SumsType(problem);
  bare.in_place = false;
  bare.formats = {};
  return bare;
}

std::unique_ptr<Plan> Unfuse::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                   Device& device) const {
  return std::make_unique<UnfusedPlan>(problem, std::move(inner), device);
}

}  // namespace tvm_cudnn
