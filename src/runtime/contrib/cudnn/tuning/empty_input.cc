#include "tuning/empty_input.h"

#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

class ZeroSumsPlan : public Plan {
 public:
  ZeroSumsPlan(const Problem& problem, Device& device)
      : epilogue_(FlatEpilogue::Of(problem)),
        zeros_{problem.epilogue.empty() ? problem.out_dtype : DefaultAccumulator(problem.dtype),
               {0, 1},
               {epilogue_.elements, 1}},
        device_(device) {}

  int64_t workspace_bytes() const override {
    return epilogue_.step_count == 0 ? 0 : epilogue_.elements * SizeOf(zeros_.dtype);
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    if (epilogue_.elements == 0) return;
    const bool bare = epilogue_.step_count == 0;
    device_.Resize(zeros_, nullptr, bare ? operands[epilogue_.output] : workspace, stream);
    if (!bare) device_.ApplyEpilogue(epilogue_, {zeros_.dtype, workspace}, operands, stream);
  }

 private:
  FlatEpilogue epilogue_;
  Resizing zeros_;
  Device& device_;
};

}  // namespace

Decision DecideEmptyInput(const Problem& problem, Device& device) {
  const auto plan = std::make_shared<ZeroSumsPlan>(problem, device);
  const CandidateReport only{"empty", Outcome::kChosen, std::nullopt, plan->workspace_bytes()};
  return {plan, {}, {problem, device.environment(), Source::kUntuned, {only}}};
}

}  // namespace tvm_cudnn
