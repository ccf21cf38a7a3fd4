#include "tuning/catalog.h"

#include <algorithm>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

struct Route {
  std::vector<std::string> rewrites;
  Problem inner;
};

// Every subset of the rewrites that applies, in the platform's order. The first has none.
std::vector<Route> RoutesOf(const Platform& platform, const Problem& problem) {
  std::vector<Route> routes = {{{}, problem}};
  for (const auto& rewrite : platform.rewrites) {
    for (Route route : std::vector<Route>(routes)) {
      if (auto inner = rewrite->Apply(route.inner)) {
        route.rewrites.push_back(rewrite->name());
        routes.push_back({route.rewrites, *inner});
      }
    }
  }
  return routes;
}

// Libraries' fast kernels also count elements in 32 bits.
bool IsOversized(const Problem& problem) {
  return problem.n > kMostImages || std::max(Describe(problem, Role::kX).elements(),
                                             Describe(problem, Role::kY).elements()) > INT32_MAX;
}

}  // namespace

std::vector<Trial> Catalog::List(const Backend& backend, const Query& query, Routes routes) const {
  std::vector<Trial> trials;
  for (const Route& route : RoutesOf(platform_, problem_)) {
    if (routes == (route.rewrites.empty() ? Routes::kRewritten : Routes::kDirect)) continue;
    const auto add = [&](Offer offer) {
      offer.id.rewrites = route.rewrites;
      Trial trial{{offer.id.ToString()},
                  Candidate{offer.id, route.inner, offer.traits, &backend, offer.estimate_us}};
      if (!offer.failure.empty()) trial.report.outcome = Outcome::kFailed;
      trial.report.reason = offer.failure;
      trial.report.transform = offer.traits.transform;
      trials.push_back(std::move(trial));
    };
    try {
      if (const auto refusal = backend.Refusal(route.inner)) throw RuntimeError(*refusal);
      Query asked = query;
      asked.unfused = route.inner.epilogue.size() < problem_.epilogue.size();
      if (route.rewrites.size() > (route.inner.n == problem_.n ? 0U : 1U)) {
        asked.rewritten_from = &problem_;
      }
      for (const Offer& offer : backend.List(route.inner, asked)) add(offer);
    } catch (const DeviceFault&) {
      throw;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const RuntimeError& error) {
      add({{backend.name(), "*"}, {}, error.what()});
    }
  }
  return trials;
}

std::vector<Problem> Catalog::Stages(const PlanId& id) const {
  std::vector<Problem> stages = {problem_};
  for (const std::string& name : id.rewrites) {
    const std::optional<Problem> inner = Named(platform_.rewrites, name).Apply(stages.back());
    if (!inner) throw RuntimeError(Concat("the rewrite ", name, " does not apply"));
    stages.push_back(*inner);
  }
  return stages;
}

Candidate Catalog::Resolve(const PlanId& id) const {
  const Backend& backend = Named(platform_.backends, id.backend);
  const Problem inner = Stages(id).back();
  if (const auto refusal = backend.Refusal(inner)) throw RuntimeError(*refusal);
  return {id, inner, backend.Inspect(inner, id), &backend};
}

template <typename Ask>
std::optional<std::string> Catalog::StandIn(const std::string& id, const Ask& ask) const {
  try {
    const PlanId old = PlanId::Parse(id);
    std::optional<PlanId> next =
        ask(Named(platform_.backends, old.backend), Stages(old).back(), old);
    if (!next) return std::nullopt;
    next->rewrites = old.rewrites;
    return next->ToString();
  } catch (const RuntimeError&) {
    return std::nullopt;
  } catch (const ValueError&) {
    return std::nullopt;
  }
}

// If the id means nothing, resolving it gives the reason.
std::string Catalog::Successor(const std::string& id) const {
  return StandIn(id, std::mem_fn(&Backend::Successor)).value_or(id);
}

std::optional<std::string> Catalog::ForAnySize(const std::string& id) const {
  return StandIn(id, std::mem_fn(&Backend::ForAnySize));
}

std::shared_ptr<const Plan> Catalog::Build(const PlanId& id, const std::string& compiled) const {
  const std::vector<Problem> stages = Stages(id);
  std::shared_ptr<const Plan> plan = platform_.device->Own(
      Named(platform_.backends, id.backend).Build(stages.back(), id, compiled));
  for (size_t i = id.rewrites.size(); i-- > 0;) {
    plan = Named(platform_.rewrites, id.rewrites[i]).Wrap(stages[i], plan, *platform_.device);
  }
  return plan;
}

bool NeedsSorting(const Problem& problem) { return problem.IsDepthwise() || IsOversized(problem); }

void SortUntuned(const Problem& problem, std::vector<Trial>& trials) {
  const bool oversized = IsOversized(problem);
  const auto rank = [&](const Trial& trial) {
    const Candidate& candidate = *trial.candidate;
    return std::pair(
        oversized && candidate.inner.n == problem.n,
        problem.IsDepthwise() ? candidate.backend->DepthwiseRank(problem, candidate.inner) : 0);
  };
  std::stable_sort(trials.begin(), trials.end(),
                   [&](const Trial& a, const Trial& b) { return rank(a) < rank(b); });
}

}  // namespace tvm_cudnn
