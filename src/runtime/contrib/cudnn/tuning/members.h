#ifndef TVM_CUDNN_TUNING_MEMBERS_H_
#define TVM_CUDNN_TUNING_MEMBERS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tuning/composed_plans.h"
#include "tuning/decision.h"

namespace tvm_cudnn {

/// The id of the plan that runs every member by itself.
inline constexpr const char* kUnfusedId = "members:cut";

/// Runs a composite problem as smaller ones, each on its own plan, so it always has a candidate.
/// A chain is cut into parts: the knob `m4=3` makes one of three members from the fourth on. A lone
/// member loses its prologue to a pass of its own, or else its statistics.
class MembersBackend : public Backend {
 public:
  /// `fusing` are the backends that might run a part in one piece.
  MembersBackend(Device& device, decltype(Platform::backends) fusing, PartDecider decide)
      : device_(device), fusing_(std::move(fusing)), decide_(std::move(decide)) {}

  std::string name() const override { return std::string(kMembers); }
  bool TakesComposites() const override { return true; }
  std::optional<std::string> Refusal(const Problem& /*problem*/) const override {
    return std::nullopt;
  }
  std::vector<Offer> List(const Problem& problem, const Query& query) const override;
  Traits Inspect(const Problem& problem, const PlanId& id) const override;
  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& compiled) const override;

  /// Those of a plan's parts, in order.
  std::vector<Decision> DecisionsOf(const Problem& problem, const PlanId& id) const;

 private:
  bool CanFuse(const Problem& problem, Tier tier = Tier::kHeuristic) const;
  std::vector<Decision> DecideAll(const std::vector<Problem>& problems) const;
  Knobs BestCut(const Problem& chain) const;

  Device& device_;
  decltype(Platform::backends) fusing_;
  PartDecider decide_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_MEMBERS_H_
