#include "kernels/families/choice.h"

#include <algorithm>
#include <limits>

#include "kernels/families/cost.h"
#include "problem/chain.h"
#include "support/interleave.h"

namespace tvm_cudnn {
namespace {

// Compiling is most of a first call, and estimates are rarely further off than these margins.
constexpr double kMargin = 1.7;
constexpr double kGeneralMargin = 1.25;  // Where another family leads.
constexpr int kMostGeneral = 5;
constexpr int kMostTrailingGeneral = 2;

constexpr int kMostFused = 3;
constexpr int64_t kFewestSummarized = 1 << 23;  // A pass over fewer finds them in the L2 cache.
constexpr int64_t kMostStemChannels = 4;
constexpr int64_t kFewestBandedTaps = 121;

bool IsHopper(const Gpu& gpu) { return TiledFamily().RunsOn(gpu.compute_capability); }

// Where there is WGMMA, the same tiles on mma.sync run only if a plan id names them.
std::vector<Choice> Native(const Problem& problem, const Gpu& gpu, Extents extents) {
  std::vector<Choice> choices;
  for (const Family& family : Families()) {
    if (family.name == "tiled_mma" && IsHopper(gpu)) continue;
    for (const Variant& variant : VariantsOf(family, problem, gpu, extents)) {
      choices.push_back({&family, variant});
    }
  }
  return choices;
}

double EstimateOf(const Choice& choice) {
  return choice.variant.estimate_us.value_or(std::numeric_limits<double>::infinity());
}

// The first if none has an estimate.
const Choice& Quickest(const std::vector<Choice>& choices) {
  return *std::min_element(choices.begin(), choices.end(), [](const Choice& a, const Choice& b) {
    return EstimateOf(a) < EstimateOf(b);
  });
}

// Whether a fused kernel may beat the members' own plans, or with `surely` is all but certain to.
bool Gains(const Problem& p, const Choice& choice, bool surely) {
  if (IsResampled(p) && !ChangesInput(p)) return true;
  if (!choice.family->general) {
    return EstimateOf(choice) < (surely ? 0.85 * UnfusedUs(p) - 4 : 1.25 * UnfusedUs(p));
  }
  const auto elements = [&](Role role) { return Describe(p, role).elements(); };
  if (!ChangesInput(p)) return !surely && elements(OutputOf(p)) >= kFewestSummarized;
  return !surely || elements(InputsOf(p.pass)[0]) >= (Product(p.filter) == 1 ? 3 : 16) * 1'000'000;
}

// The few variants of a composite problem that look best.
bool IsAmongFew(const Problem& p, const Choice& choice, const std::vector<Choice>& all) {
  const auto is_ahead = [&](const Choice& other) { return EstimateOf(other) < EstimateOf(choice); };
  const bool is_fused = !p.earlier.empty() || ChangesInput(p) || IsResampled(p);
  return std::count_if(all.begin(), all.end(), is_ahead) < (is_fused ? kMostFused : 2) &&
         Gains(p, choice, /*surely=*/false);
}

// A middling size stands for all, so that every size of a layer takes the same variant.
Problem AtMiddlingSize(Problem problem) {
  problem = WithoutStrides(problem);
  const int64_t outputs = problem.rank() == 1 ? 8192 : problem.rank() == 2 ? 96 : 24;
  problem.n = 1;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    problem.size[axis] = Reach(problem, axis, outputs);
  }
  return problem;
}

// The libraries are at their best on wide channels-last layers and on plain matrix products.
bool SuitsLibraries(const Problem& p) {
  return p.groups == 1 && p.c % 64 == 0 && p.k % 64 == 0 &&
         (p.layout == Layout::kChannelsLast || Product(p.filter) == 1);
}

}  // namespace

std::vector<Choice> ContendersFor(const Problem& problem, const Gpu& gpu, Extents extents,
                                  const Problem* rewritten_from) {
  const std::vector<Choice> all = Native(problem, gpu, extents);
  if (all.empty()) return {};
  const Choice& quickest = Quickest(all);
  const auto is_general = [](const Choice& choice) { return choice.family->general; };
  const std::vector<Choice> direct =
      rewritten_from != nullptr ? Native(*rewritten_from, gpu, extents) : std::vector<Choice>();
  int general_left = std::any_of(direct.begin(), direct.end(), is_general) ? 0
                     : is_general(quickest)                                ? kMostGeneral
                                                                           : kMostTrailingGeneral;
  std::vector<Choice> contenders;
  for (const Choice& choice : all) {
    const double margin = is_general(choice) && !is_general(quickest) ? kGeneralMargin : kMargin;
    if (choice.variant.estimate_us.value_or(0) > margin * EstimateOf(quickest)) continue;
    if (IsComposite(problem) && !IsAmongFew(problem, choice, all)) continue;
    if (!is_general(choice) || general_left-- > 0) contenders.push_back(choice);
  }
  // Each family's best comes before any second best, in case the budget runs out.
  Interleave(
      contenders, [](const Choice& choice) { return choice.family; },
      [](const Choice&) { return true; });
  return contenders;
}

std::optional<Choice> FavouriteFor(const Problem& problem, const Gpu& gpu, Extents extents) {
  const std::vector<Choice> all = Native(problem, gpu, extents);
  if (all.empty()) return std::nullopt;
  if (IsComposite(problem)) {
    const bool gains = IsHopper(gpu) && Gains(problem, Quickest(all), /*surely=*/true);
    return gains ? std::optional(Quickest(all)) : std::nullopt;
  }
  const bool fixed = extents == Extents::kFixed;
  if (problem.IsDepthwise()) {
    return fixed && IsHopper(gpu) && Product(problem.filter) >= kFewestBandedTaps ? Quickest(all)
                                                                                  : all[0];
  }
  // Nothing says that the estimates hold on a GPU that was never measured.
  if (!IsHopper(gpu)) return std::nullopt;
  if (problem.pass == Pass::kBackwardFilter) {
    const bool is_narrow = problem.c / problem.groups <= 32 && Product(problem.filter) > 1;
    return is_narrow ? std::optional(all[0]) : std::nullopt;
  }
  // These pad no filter with zeros, so they keep a NaN to the outputs that read it.
  const std::string& first = all[0].family->name;
  if (first == "grouped" || first == "few_outputs" ||
      (first == "few_inputs" && problem.c <= kMostStemChannels)) {
    return all[0];
  }
  auto choice = all.begin() + (&Quickest(all) - all.data());
  if (const auto usual =
          fixed ? std::vector<Choice>() : Native(AtMiddlingSize(problem), gpu, extents);
      !usual.empty()) {
    choice = std::find_if(all.begin(), all.end(), [&](const Choice& each) {
      return each.variant.knobs == Quickest(usual).variant.knobs;
    });
  }
  const double library_us = LibraryUs(problem) * (SuitsLibraries(problem) ? 1.25 : 4);
  return choice != all.end() && EstimateOf(*choice) <= library_us ? std::optional(*choice)
                                                                  : std::nullopt;
}

}  // namespace tvm_cudnn
