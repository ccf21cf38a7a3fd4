#include "rewrites/repacked_plan.h"

#include "plan/wrapped_plan.h"
#include "problem/chain.h"

namespace tvm_cudnn {
namespace {

class RepackedPlan : public WrappedPlan {
 public:
  RepackedPlan(const Problem& repacked, const std::vector<Repack>& repacks,
               std::shared_ptr<const Plan> inner, Device& device, const PerRole<int>& gaps)
      : WrappedPlan(std::move(inner), 0), repacked_(repacked), device_(device), gaps_(gaps) {
    for (const Repack& repack : repacks) {
      const Operand operand{repack.member, repack.role};
      const int64_t bytes = AlignUp(Describe(repacked, operand).dense_bytes());
      if (repack.role == Role::kW && MemberOf(repacked, repack.member).prepared) {
        filters_.push_back({repack, operand, filter_bytes_});
        filter_bytes_ += bytes;
        continue;
      }
      (IsOutput(repacked, operand) ? outputs_ : inputs_).push_back({repack, operand, own_bytes_});
      if (repack.role != Role::kResidual || !repacked.in_place) own_bytes_ += bytes;
    }
    for (Placed& input : inputs_) {
      if (input.operand.role == Role::kResidual && repacked.in_place) {
        input.offset = outputs_.back().offset;
      }
    }
  }

  int64_t prepared_bytes() const override { return filter_bytes_ + WrappedPlan::prepared_bytes(); }

  void Prepare(const Operands& filters, void* prepared, Stream stream) const override {
    Operands copies = filters;
    for (const Placed& filter : filters_) {
      Copy(filter.repack, filters.At(filter.operand), filter.Move(copies, prepared), stream);
    }
    WrappedPlan::Prepare(copies, static_cast<char*>(prepared) + filter_bytes_, stream);
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands copies = operands;
    copies.gaps = gaps_;
    copies.prepared = static_cast<char*>(operands.prepared) + filter_bytes_;
    for (const Placed& filter : filters_) filter.Move(copies, operands.prepared);
    for (const Placed& input : inputs_) {
      Copy(input.repack, operands.At(input.operand), input.Move(copies, workspace), stream);
    }
    for (const Placed& output : outputs_) output.Move(copies, workspace);
    Link(repacked_, copies);
    RunInner(copies, workspace, stream);
    for (const Placed& output : outputs_) {
      Copy(output.repack, copies.At(output.operand), operands.At(output.operand), stream);
    }
  }

 private:
  struct Placed {
    void* Move(Operands& operands, void* memory) const {
      return operands.At(operand) = static_cast<char*>(memory) + offset;
    }

    Repack repack;
    Operand operand;
    int64_t offset;
  };

  void Copy(const Repack& repack, const void* source, void* target, Stream stream) const {
    if (const auto* resizing = std::get_if<Resizing>(&repack.copy)) {
      device_.Resize(*resizing, source, target, stream);
    } else {
      const auto& [from, to] = std::get<Restriding>(repack.copy);
      device_.Copy(from, source, to, target, stream);
    }
  }

  Problem repacked_;
  std::vector<Placed> filters_, inputs_, outputs_;
  int64_t filter_bytes_ = 0;
  Device& device_;
  PerRole<int> gaps_;
};

}  // namespace

std::vector<Repack> TranspositionsTo(Layout layout, const Problem& problem) {
  std::vector<Repack> repacks;
  for (const Role role : RolesOf(problem)) {
    const TensorDesc tensor = Describe(problem, role);
    if (tensor.IsDense(layout)) continue;
    const TensorDesc other{tensor.dtype, tensor.dims, DenseStrides(tensor.dims, layout)};
    repacks.push_back(
        {role, role == OutputOf(problem) ? Restriding{other, tensor} : Restriding{tensor, other}});
  }
  return repacks;
}

std::unique_ptr<Plan> NewRepackedPlan(const Problem& repacked, const std::vector<Repack>& repacks,
                                      std::shared_ptr<const Plan> inner, Device& device,
                                      const PerRole<int>& gaps) {
  return std::make_unique<RepackedPlan>(repacked, repacks, std::move(inner), device, gaps);
}

}  // namespace tvm_cudnn
