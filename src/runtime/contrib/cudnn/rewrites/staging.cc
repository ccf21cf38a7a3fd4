#include "rewrites/staging.h"

#include <utility>

#include "problem/chain.h"
#include "rewrites/repacked_plan.h"

namespace tvm_cudnn {

std::optional<Problem> Staging::Apply(const Problem& problem) const {
  if (IsPlain(problem)) return std::nullopt;
  Problem plain = problem;
  for (size_t i = 0; i < MemberCount(plain); ++i) {
    for (Format& format : MemberOf(plain, i).formats.items) format = {format.dtype};
  }
  return plain;
}

std::unique_ptr<Plan> Staging::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                    Device& device) const {
  const Problem plain = Apply(problem).value();
  std::vector<Repack> repacks;
  PerRole<int> gaps;
  for (const Operand operand : OperandsOf(problem)) {
    const auto [member, role] = operand;
    if (inner->TakesSlice(role)) gaps[role] = SliceGap(problem, role);
    if (gaps[role] > 0 || IsPlain(MemberOf(problem, member), role)) continue;
    Restriding restriding{Describe(problem, operand), Describe(plain, operand)};
    if (IsOutput(problem, operand)) std::swap(restriding.from, restriding.to);
    repacks.push_back({role, restriding, member});
  }
  return NewRepackedPlan(plain, repacks, std::move(inner), device, gaps);
}

}  // namespace tvm_cudnn
