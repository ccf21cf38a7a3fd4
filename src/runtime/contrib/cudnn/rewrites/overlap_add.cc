#include "rewrites/overlap_add.h"

#include "plan/wrapped_plan.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

class OverlapAddPlan : public WrappedPlan {
 public:
  OverlapAddPlan(const Problem& problem, const Problem& product, std::shared_ptr<const Plan> inner,
                 Device& device)
      : WrappedPlan(std::move(inner), AlignUp(Describe(product, Role::kX).dense_bytes())),
        epilogue_(FlatEpilogue::Of(problem)),
        windows_(problem),
        device_(device) {}

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands product = operands;
    product[Role::kX] = workspace;
    RunInner(product, workspace, stream);
    device_.ApplyEpilogue(epilogue_, {DType::kFloat32, workspace, nullptr, &windows_}, operands,
                          stream);
  }

 private:
  FlatEpilogue epilogue_;
  FlatWindows windows_;
  Device& device_;
};

}  // namespace

std::optional<Problem> OverlapAdd::Apply(const Problem& problem) const {
  const Dims ones(problem.rank(), 1);
  const int64_t channels = problem.c * Product(problem.filter);
  if (problem.pass != Pass::kBackwardData || problem.groups > 1 || problem.stride == ones ||
      problem.filter == ones || problem.dilation != ones || channels > INT32_MAX ||
      DefaultAccumulator(problem.dtype) != DType::kFloat32) {
    return std::nullopt;
  }
  // The windows go through memory, which pays only if there is less of them than of the filter.
  if (problem.n * Product(problem.OutputSize()) > 2 * problem.k) return std::nullopt;
  Problem product = WithoutStrides(problem);
  product.c = channels;
  product.size = problem.OutputSize();
  product.filter = product.stride = ones;
  product.pad_before = product.pad_after = Dims(problem.rank(), 0);
  product.flip = product.in_place = false;
  product.epilogue.clear();
  product.formats = {};
  product.out_dtype = DType::kFloat32;
  return product;
}

std::unique_ptr<Plan> OverlapAdd::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                       Device& device) const {
  return std::make_unique<OverlapAddPlan>(problem, Apply(problem).value(), std::move(inner),
                                          device);
}

}  // namespace tvm_cudnn
