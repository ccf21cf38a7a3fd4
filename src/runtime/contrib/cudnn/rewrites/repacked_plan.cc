#include "rewrites/repacked_plan.h"

#include "rewrites/wrapped_plan.h"

namespace tvm_cudnn {
namespace {

class RepackedPlan : public WrappedPlan {
 public:
  RepackedPlan(const Problem& repacked, const std::vector<Repack>& repacks,
               std::shared_ptr<const Plan> inner, Device& device, const PerRole<int>& gaps)
      : WrappedPlan(std::move(inner), 0),
        output_(OutputOf(repacked)),
        device_(device),
        gaps_(gaps) {
    for (const Repack& repack : repacks) {
      const int64_t bytes = AlignUp(Describe(repacked, repack.role).dense_bytes());
      if (repack.role == Role::kW && repacked.prepared) {
        filter_ = repack;
        filter_bytes_ = bytes;
        continue;
      }
      repacks_.push_back(repack);
      if (repack.role == Role::kResidual && repacked.in_place) continue;
      offsets_[repack.role] = own_bytes_;
      own_bytes_ += bytes;
    }
    if (repacked.in_place) offsets_[Role::kResidual] = offsets_[output_];
  }

  int64_t prepared_bytes() const override { return filter_bytes_ + WrappedPlan::prepared_bytes(); }

  void Prepare(const void* filter, void* prepared, Stream stream) const override {
    if (filter_) Copy(*filter_, filter, prepared, stream);
    WrappedPlan::Prepare(filter_ ? prepared : filter, static_cast<char*>(prepared) + filter_bytes_,
                         stream);
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands copies = operands;
    copies.gaps = gaps_;
    if (filter_) {
      copies[Role::kW] = operands.prepared;
      copies.prepared = static_cast<char*>(operands.prepared) + filter_bytes_;
    }
    for (const Repack& repack : repacks_) {
      const Role role = repack.role;
      copies[role] = static_cast<char*>(workspace) + offsets_[role];
      if (role != output_) Copy(repack, operands[role], copies[role], stream);
    }
    RunInner(copies, workspace, stream);
    for (const Repack& repack : repacks_) {
      if (repack.role == output_) Copy(repack, copies[output_], operands[output_], stream);
    }
  }

 private:
  void Copy(const Repack& repack, const void* source, void* target, Stream stream) const {
    if (const auto* resizing = std::get_if<Resizing>(&repack.copy)) {
      device_.Resize(*resizing, source, target, stream);
    } else if (const auto* restriding = std::get_if<Restriding>(&repack.copy)) {
      device_.Copy(restriding->from, source, restriding->to, target, stream);
    } else {
      device_.Transpose(std::get<Transposition>(repack.copy), source, target, stream);
    }
  }

  Role output_;
  std::vector<Repack> repacks_;
  std::optional<Repack> filter_;
  int64_t filter_bytes_ = 0;
  Device& device_;
  PerRole<int> gaps_;
  PerRole<int64_t> offsets_;
};

}  // namespace

std::vector<Repack> TranspositionsTo(Layout layout, const Problem& problem) {
  std::vector<Repack> repacks;
  for (const Role role : RolesOf(problem)) {
    const TensorDesc tensor = Describe(problem, role);
    if (tensor.IsDense(layout)) continue;
    const int64_t channels = tensor.dims[1];
    const int64_t pixels = Product({tensor.dims.begin() + 2, tensor.dims.end()});
    const bool from_last = (role == OutputOf(problem)) == (layout == Layout::kChannelsLast);
    const Extent from = from_last ? Extent{pixels, channels} : Extent{channels, pixels};
    repacks.push_back({role, Transposition{tensor.dtype, tensor.dims[0], from}});
  }
  return repacks;
}

std::unique_ptr<Plan> NewRepackedPlan(const Problem& repacked, const std::vector<Repack>& repacks,
                                      std::shared_ptr<const Plan> inner, Device& device,
                                      const PerRole<int>& gaps) {
  return std::make_unique<RepackedPlan>(repacked, repacks, std::move(inner), device, gaps);
}

}  // namespace tvm_cudnn
