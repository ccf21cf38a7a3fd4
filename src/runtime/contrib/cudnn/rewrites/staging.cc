#include "rewrites/staging.h"

#include <utility>

#include "rewrites/repacked_plan.h"

namespace tvm_cudnn {

std::optional<Problem> Staging::Apply(const Problem& problem) const {
  if (IsPlain(problem)) return std::nullopt;
  Problem plain = problem;
  for (Format& format : plain.formats.items) format = {format.dtype};
  return plain;
}

std::unique_ptr<Plan> Staging::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                    Device& device) const {
  const Problem plain = Apply(problem).value();
  std::vector<Repack> repacks;
  PerRole<int> gaps;
  for (const Role role : RolesOf(problem)) {
    if (inner->TakesSlice(role)) gaps[role] = SliceGap(problem, role);
    if (gaps[role] > 0 || IsPlain(problem, role)) continue;
    Restriding restriding{Describe(problem, role), Describe(plain, role)};
    if (role == OutputOf(problem)) std::swap(restriding.from, restriding.to);
    repacks.push_back({role, restriding});
  }
  return NewRepackedPlan(plain, repacks, std::move(inner), device, gaps);
}

}  // namespace tvm_cudnn
