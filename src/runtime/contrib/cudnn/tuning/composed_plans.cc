#include "tuning/composed_plans.h"

#include <algorithm>
#include <map>
#include <utility>

#include "plan/wrapped_plan.h"
#include "problem/chain.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

class ProloguePlan : public WrappedPlan {
 public:
  ProloguePlan(const Problem& problem, std::shared_ptr<const Plan> inner, Device& device)
      : WrappedPlan(std::move(inner), 0),
        steps_(FlatEpilogue::PrologueOf(problem)),
        device_(device) {
    own_bytes_ = AlignUp(steps_.elements * SizeOf(steps_.out_dtype));
  }

  bool TakesSlice(Role role) const override {
    return role == steps_.output || inner().TakesSlice(role);
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    const Role input = steps_.output;
    Operands after = operands;
    after[input] = workspace;
    after.gaps[input] = 0;
    device_.ApplyEpilogue(
        steps_, {steps_.out_dtype, operands[input], nullptr, nullptr, operands.gaps[input]}, after,
        stream);
    RunInner(after, workspace, stream);
  }

 private:
  FlatEpilogue steps_;
  Device& device_;
};

class StatisticsPlan : public WrappedPlan {
 public:
  StatisticsPlan(const Problem& problem, std::shared_ptr<const Plan> inner, Device& device)
      : WrappedPlan(std::move(inner), AlignUp(FlatStatistics::kWorkspaceBytes)),
        statistics_(problem),
        result_(OutputOf(problem)),
        device_(device) {}

  bool TakesSlice(Role role) const override { return inner().TakesSlice(role); }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    RunInner(operands, workspace, stream);
    device_.Summarize(statistics_, operands[result_], operands.gaps[result_],
                      operands[Role::kStatistics], workspace, stream);
  }

 private:
  FlatStatistics statistics_;
  Role result_;
  Device& device_;
};

// Pads x before the inner plan, or else pools or shuffles y after it.
class ResamplingPlan : public WrappedPlan {
 public:
  ResamplingPlan(const Problem& problem, std::shared_ptr<const Plan> inner, Device& device)
      : WrappedPlan(std::move(inner), 0),
        role_(problem.pad_mode == PadMode::kZeros ? Role::kY : Role::kX),
        resampling_(
            (role_ == Role::kX ? FlatResampling::PaddingOf : FlatResampling::ResultOf)(problem)),
        device_(device) {
    own_bytes_ = AlignUp(Describe(Peeled(problem), role_).dense_bytes());
  }

  bool TakesSlice(Role role) const override { return role == role_ || inner().TakesSlice(role); }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands own = operands;
    own[role_] = workspace;
    FlatResampling flat = resampling_;
    (role_ == Role::kX ? flat.input_gap : flat.output_gap) = std::exchange(own.gaps[role_], 0);
    if (role_ == Role::kX) device_.Resample(flat, operands[role_], workspace, stream);
    RunInner(own, workspace, stream);
    if (role_ == Role::kY) device_.Resample(flat, workspace, operands[role_], stream);
  }

 private:
  Role role_;
  FlatResampling resampling_;
  Device& device_;
};

class SequencePlan : public Plan {
 public:
  SequencePlan(Problem chain, std::vector<Part> parts)
      : chain_(std::move(chain)), parts_(std::move(parts)) {
    PlaceResults();
    for (const Part& part : parts_) {
      workspace_bytes_ = std::max(workspace_bytes_, results_bytes_ + part.plan->workspace_bytes());
      prepared_bytes_ += AlignUp(part.plan->prepared_bytes());
    }
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  int64_t prepared_bytes() const override { return prepared_bytes_; }

  void Prepare(const Operands& filters, void* prepared, Stream stream) const override {
    ForEachPart(filters, prepared, [&](const Plan& plan, const Operands& own) {
      if (plan.prepared_bytes() > 0) plan.Prepare(own, own.prepared, stream);
    });
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands all = operands;
    char* const memory = static_cast<char*>(workspace);
    for (const auto& [member, offset] : results_) all.At({member, Role::kY}) = memory + offset;
    Link(chain_, all);
    ForEachPart(all, operands.prepared, [&](const Plan& plan, const Operands& own) {
      plan.Run(own, memory + results_bytes_, stream);
    });
  }

 private:
  template <typename Body>
  void ForEachPart(const Operands& all, void* prepared, const Body& body) const {
    Operands own;
    own.prepared = prepared;
    for (const Part& part : parts_) {
      own.earlier.resize(part.count - 1);
      for (size_t i = 0; i < part.count; ++i) own.Of(i) = all.Of(part.first + i);
      body(*part.plan, own);
      own.prepared = static_cast<char*>(own.prepared) + AlignUp(part.plan->prepared_bytes());
    }
  }

  // Each result goes in the lowest gap between those that its part or a later one still needs.
  void PlaceResults() {
    std::vector<size_t> last_reader(MemberCount(chain_));
    for (size_t member = 0; member < last_reader.size(); ++member) {
      for (const Role role : {Role::kX, Role::kResidual}) {
        const auto source = SourceOf(chain_, {member, role});
        if (source && source->role == Role::kY) last_reader[source->member] = member;
      }
    }
    const auto bytes = [&](size_t member) {
      return AlignUp(Describe(chain_, {member, Role::kY}).dense_bytes());
    };
    for (const Part& part : parts_) {
      for (size_t member = part.first; member < part.first + part.count; ++member) {
        if (IsOutput(chain_, {member, Role::kY}) || last_reader[member] < part.first + part.count) {
          continue;
        }
        std::map<int64_t, int64_t> taken;
        for (const auto& [other, offset] : results_) {
          if (last_reader[other] >= part.first) taken[offset] = offset + bytes(other);
        }
        int64_t offset = 0;
        for (const auto& [begin, end] : taken) {
          if (begin < offset + bytes(member)) offset = end;
        }
        results_[member] = offset;
        results_bytes_ = std::max(results_bytes_, offset + bytes(member));
      }
    }
  }

  Problem chain_;
  std::vector<Part> parts_;
  std::map<size_t, int64_t> results_;  // The offsets of those in the workspace, by member.
  int64_t results_bytes_ = 0;
  int64_t workspace_bytes_ = 0;
  int64_t prepared_bytes_ = 0;
};

}  // namespace

Problem Peeled(Problem member) {
  member = WithoutStrides(member);
  if (HasPrologue(member)) {
    member.prologue.clear();
    member.per_sample = false;
    member.norm = Norm::kNone;
    member.epsilon = Problem().epsilon;
  } else if (member.pad_mode != PadMode::kZeros) {
    member.pad_mode = PadMode::kZeros;
    for (size_t axis = 0; axis < member.rank(); ++axis) {
      member.size[axis] +=
          std::exchange(member.pad_before[axis], 0) + std::exchange(member.pad_after[axis], 0);
    }
  } else {
    member.statistics = Statistics::kNone;
    member.shuffle.clear();
    member.pool = member.pool_stride = 1;
    member.pool_pad_before = member.pool_pad_after = 0;
  }
  return member;
}

std::unique_ptr<Plan> AroundPeeled(const Problem& member, std::shared_ptr<const Plan> inner,
                                   Device& device) {
  if (HasPrologue(member)) return std::make_unique<ProloguePlan>(member, std::move(inner), device);
  if (ChangesInput(member) || IsResampled(member)) {
    return std::make_unique<ResamplingPlan>(member, std::move(inner), device);
  }
  return std::make_unique<StatisticsPlan>(member, std::move(inner), device);
}

std::unique_ptr<Plan> InSequence(const Problem& chain, std::vector<Part> parts) {
  return std::make_unique<SequencePlan>(chain, std::move(parts));
}

}  // namespace tvm_cudnn
