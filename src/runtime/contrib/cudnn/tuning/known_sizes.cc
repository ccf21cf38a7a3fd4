#include "tuning/known_sizes.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostSizes = 64;
constexpr size_t kMostRanked = 12;

std::string LayerText(Problem problem) {
  problem = WithoutStrides(problem);
  problem.n = 1;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    problem.size[axis] = FilterReach(problem, axis);
  }
  return problem.ToString();
}

double Distance(const Problem& a, const Problem& b) {
  const auto apart = [](int64_t x, int64_t y) { return std::abs(std::log1p(x) - std::log1p(y)); };
  double distance = apart(a.n, b.n);
  for (size_t axis = 0; axis < a.rank(); ++axis) distance += apart(a.size[axis], b.size[axis]);
  return distance;
}

}  // namespace

std::shared_ptr<KnownSizes::Layer> KnownSizes::LayerOf(const Policy& policy,
                                                       const Problem& problem) {
  const std::string key = Concat(policy.id, " ", LayerText(problem));
  if (auto layer = layers_.Find(key)) return layer;
  return layers_.Add(key, std::make_shared<Layer>(), policy.settings.cached_plans);
}

void KnownSizes::Add(Layer& layer, const Report& report) {
  Size size{report.problem};
  const bool is_tuned = report.source == Source::kTuned || report.source == Source::kStored;
  for (const CandidateReport& candidate : report.candidates) {
    if (is_tuned && candidate.outcome <= Outcome::kRunnerUp && size.ranking.size() < kMostRanked) {
      size.ranking.push_back(candidate.id);
    }
  }
  std::vector<Size>& sizes = layer.sizes;
  if (!is_tuned && sizes.size() >= kEnough) return;
  const auto same = [&](const Size& other) { return other.problem == size.problem; };
  sizes.erase(std::remove_if(sizes.begin(), sizes.end(), same), sizes.end());
  if (sizes.size() == kMostSizes) sizes.erase(sizes.begin());
  sizes.push_back(std::move(size));
}

void KnownSizes::Add(const Policy& policy, const Report& report) {
  const std::lock_guard lock(mutex_);
  Add(*LayerOf(policy, report.problem), report);
}

bool KnownSizes::HasOther(const Policy& policy, const Problem& problem) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Layer> layer = LayerOf(policy, problem);
  return std::any_of(layer->sizes.begin(), layer->sizes.end(),
                     [&](const Size& size) { return !(size.problem == problem); });
}

std::shared_ptr<KnownSizes::Layer> KnownSizes::WithStored(const Policy& policy,
                                                          const Problem& problem,
                                                          const Environment& environment) {
  std::shared_ptr<Layer> layer = LayerOf(policy, problem);
  if (!layer->has_read_store && policy.settings.plan_store != StoreMode::kOff) {
    layer->has_read_store = true;
    const Store store(policy.settings);
    const auto [folder, is_new] = stored_.try_emplace(policy.settings.plan_dir);
    for (const Problem& stored : is_new ? store.Problems() : std::vector<Problem>()) {
      folder->second.emplace(LayerText(stored), stored);
    }
    auto [entry, end] = folder->second.equal_range(LayerText(problem));
    for (; entry != end && layer->sizes.size() < kMostSizes; ++entry) {
      if (const auto stored = store.Peek(entry->second, environment)) Add(*layer, stored->report);
    }
  }
  return layer;
}

bool KnownSizes::IsFurther(const Policy& policy, const Problem& problem,
                           const Environment& environment) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Layer> layer = WithStored(policy, problem, environment);
  return layer->sizes.size() >= kEnough &&
         std::none_of(layer->sizes.begin(), layer->sizes.end(), [&](const Size& size) {
           return size.problem.n == problem.n && size.problem.size == problem.size;
         });
}

std::vector<std::string> KnownSizes::NearestRanking(const Policy& policy, const Problem& problem,
                                                    const Environment& environment) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Layer> layer = WithStored(policy, problem, environment);
  size_t tuned = 0;
  const Size* nearest = nullptr;
  for (const Size& size : layer->sizes) {
    if (size.ranking.empty()) continue;
    ++tuned;
    if (nearest == nullptr ||
        Distance(size.problem, problem) < Distance(nearest->problem, problem)) {
      nearest = &size;
    }
  }
  return tuned >= kEnough ? nearest->ranking : std::vector<std::string>();
}

}  // namespace tvm_cudnn
