#include "tuning/members.h"

#include <algorithm>
#include <map>

#include "problem/chain.h"
#include "support/side_by_side.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kLongestPart = 3;

std::string KnobAt(size_t member) { return Concat("m", member + 1); }

std::vector<Part> PartsOf(const Problem& chain, Knobs knobs) {
  std::vector<Part> parts;
  const size_t count = MemberCount(chain);
  for (size_t first = 0; first < count; first += parts.back().count) {
    const auto knob = knobs.extract(KnobAt(first));
    const auto length = static_cast<size_t>(knob ? knob.mapped() : 1);
    bool fits = !knob || (length > 1 && length < count && length <= count - first);
    for (size_t i = 1; fits && i < length; ++i) fits = MemberOf(chain, first + i).x_from == 1;
    if (!fits) throw RuntimeError(Concat("the chain has no such part as ", knob.key()));
    parts.push_back({first, length});
  }
  if (!knobs.empty()) throw RuntimeError(Concat("no part begins at ", Quote(knobs.begin()->first)));
  return parts;
}

// The microseconds that a part's plan saves. Untimed, each link that it fuses counts for one.
double GainOf(const Report& report) {
  const CandidateReport& chosen = *report.chosen();
  if (PlanId::Parse(chosen.id).backend == kMembers) return 0;
  for (const CandidateReport& candidate : report.candidates) {
    if (candidate.id == kUnfusedId && candidate.time_us && chosen.time_us) {
      return *candidate.time_us - *chosen.time_us;
    }
  }
  return static_cast<double>(report.problem.earlier.size());
}

// By a part's first member and its length.
using Gains = std::map<std::pair<size_t, size_t>, double>;

// The parts that overlap nowhere and gain most.
Knobs MostGainful(const Gains& gains, size_t count) {
  std::vector<std::pair<double, Knobs>> from(count + 1);
  for (size_t first = count; first-- > 0;) {
    from[first] = from[first + 1];
    for (const auto& [part, gain] : gains) {
      if (part.first != first || gain + from[first + part.second].first <= from[first].first) {
        continue;
      }
      from[first] = from[first + part.second];
      from[first].first += gain;
      from[first].second[KnobAt(first)] = static_cast<int64_t>(part.second);
    }
  }
  return from[0].second;
}

}  // namespace

bool MembersBackend::CanFuse(const Problem& problem, Tier tier) const {
  return std::any_of(fusing_.begin(), fusing_.end(),
                     [&](const auto& backend) { return !backend->List(problem, {tier}).empty(); });
}

std::vector<Decision> MembersBackend::DecideAll(const std::vector<Problem>& problems) const {
  // A thread that waited for a repeated problem would be idle.
  std::map<std::string, size_t> places;
  std::vector<size_t> distinct;
  for (size_t i = 0; i < problems.size(); ++i) {
    if (places.emplace(problems[i].ToString(), i).second) distinct.push_back(i);
  }
  std::vector<Decision> decisions(problems.size());
  SideBySide(distinct.size(),
             [&](size_t i) { decisions[distinct[i]] = decide_(problems[distinct[i]]); });
  for (size_t i = 0; i < problems.size(); ++i) {
    decisions[i] = decisions[places.at(problems[i].ToString())];
  }
  return decisions;
}

// Longer parts race first. A shorter one races only if they leave one of its members alone.
Knobs MembersBackend::BestCut(const Problem& chain) const {
  const size_t count = MemberCount(chain);
  Gains gains;
  Knobs best;
  for (size_t length = std::min(kLongestPart, count - 1); length > 1; --length) {
    std::vector<bool> alone(count, false);
    for (const Part& part : PartsOf(chain, best)) alone[part.first] = part.count == 1;
    std::vector<size_t> firsts;
    std::vector<Problem> parts;
    for (size_t first = 0; first + length <= count; ++first) {
      bool is_wanted = alone[first];
      bool is_linear = true;
      for (size_t i = first + 1; i < first + length; ++i) {
        is_wanted = is_wanted || alone[i];
        is_linear = is_linear && MemberOf(chain, i).x_from == 1;
      }
      if (!is_wanted || !is_linear || !CanFuse(PartOf(chain, first, length))) continue;
      firsts.push_back(first);
      parts.push_back(PartOf(chain, first, length));
    }
    const std::vector<Decision> decisions = DecideAll(parts);
    for (size_t i = 0; i < parts.size(); ++i) {
      gains[{firsts[i], length}] = GainOf(decisions[i].report);
    }
    best = MostGainful(gains, count);
  }
  return best;
}

std::vector<Offer> MembersBackend::List(const Problem& problem, const Query& /*query*/) const {
  // Where one kernel is likely to win, shorter ones are not worth compiling.
  std::vector<Knobs> cuts = {CanFuse(problem, Tier::kFavourite) ? Knobs() : BestCut(problem)};
  if (!cuts[0].empty() && CanFuse(problem)) cuts.emplace_back();  // Gains are measured against it.
  std::vector<Offer> offers;
  for (const Knobs& cut : cuts) {
    const PlanId id{name(), "cut", cut};
    DecisionsOf(problem, id);  // Their searches must not count against this one's budget.
    offers.push_back({id, Inspect(problem, id)});
  }
  return offers;
}

Traits MembersBackend::Inspect(const Problem& /*problem*/, const PlanId& id) const {
  if (id.engine != "cut") throw RuntimeError("its only engine is cut");
  Traits traits;
  traits.is_composed = true;
  return traits;
}

std::vector<Decision> MembersBackend::DecisionsOf(const Problem& problem, const PlanId& id) const {
  std::vector<Problem> parts;
  for (const Part& part : PartsOf(problem, id.knobs)) {
    parts.push_back(PartOf(problem, part.first, part.count));
  }
  if (problem.earlier.empty()) return {decide_(Peeled(problem))};
  return DecideAll(parts);
}

std::unique_ptr<Plan> MembersBackend::Build(const Problem& problem, const PlanId& id,
                                            const std::string& /*compiled*/) const {
  const std::vector<Decision> decisions = DecisionsOf(problem, id);
  if (problem.earlier.empty()) return AroundPeeled(problem, decisions[0].plan, device_);
  std::vector<Part> parts = PartsOf(problem, id.knobs);
  for (size_t i = 0; i < parts.size(); ++i) parts[i].plan = decisions[i].plan;
  return InSequence(problem, std::move(parts));
}

}  // namespace tvm_cudnn
