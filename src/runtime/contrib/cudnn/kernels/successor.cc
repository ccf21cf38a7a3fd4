#include "kernels/successor.h"

#include <algorithm>
#include <cmath>

namespace tvm_cudnn {
namespace {

// Each released family, with the largest value of each knob. Rows are added and never removed.
bool WasReleased(const PlanId& id) {
  const std::vector<std::pair<std::string, Knobs>> released = {
      {"grouped", {{"vector", 8}, {"rows", 16}, {"columns", 32}, {"threads", 256}}},
      {"few_inputs", {{"warps", 8}, {"bands", 4}, {"sets", 2}, {"resident", 4}}},
      {"few_outputs", {{"pixels", 512}}},
      {"dense", {{"teams", 3}, {"filters", 256}, {"resident", 3}}},
  };
  const auto within = [](const auto& knob, const auto& most) {
    return knob.first == most.first && knob.second >= 1 && knob.second <= most.second;
  };
  return std::any_of(released.begin(), released.end(), [&](const auto& family) {
    return family.first == id.engine &&
           std::equal(id.knobs.begin(), id.knobs.end(), family.second.begin(), family.second.end(),
                      within);
  });
}

double Distance(const Knobs& from, const Knobs& to) {
  double distance = 0;
  for (const auto& [name, value] : from) {
    if (const auto other = to.find(name); other != to.end()) {
      distance += std::abs(std::log1p(value) - std::log1p(other->second));
    }
  }
  return distance;
}

}  // namespace

std::optional<PlanId> NearestAmong(const std::vector<PlanId>& offered, const PlanId& id) {
  const PlanId* nearest = nullptr;
  for (const PlanId& other : offered) {
    if (other.engine == id.engine &&
        (nearest == nullptr ||
         Distance(id.knobs, other.knobs) < Distance(id.knobs, nearest->knobs))) {
      nearest = &other;
    }
  }
  return nearest == nullptr ? std::nullopt : std::optional(*nearest);
}

PlanId SuccessorAmong(const std::vector<PlanId>& offered, const PlanId& id, bool family_exists) {
  if (offered.empty() || !WasReleased(id)) return id;
  return family_exists ? NearestAmong(offered, id).value_or(id) : offered.front();
}

}  // namespace tvm_cudnn
