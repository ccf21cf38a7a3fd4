#include "kernels/families/choice.h"

namespace tvm_cudnn {

std::vector<Choice> ContendersFor(const Problem& problem, const Gpu& gpu, Extents extents,
                                  const Problem* rewritten_from) {
  std::vector<Choice> choices;
  for (const Family& family : Families()) {
    if (family.general) {
      // Where there is WGMMA, the same tiles on mma.sync run only if a plan id names them.
      if (family.instruction != Family::kWgmma && TiledFamily().RunsOn(gpu.compute_capability))
        continue;
      if (rewritten_from != nullptr && !VariantsOf(family, *rewritten_from, gpu, extents).empty())
        continue;
    }
    for (const Variant& variant : VariantsOf(family, problem, gpu, extents))
      choices.push_back({&family, variant});
  }
  return choices;
}

std::optional<Choice> FavouriteFor(const Problem& problem, const Gpu& gpu, Extents extents) {
  const std::vector<Choice> choices = ContendersFor(problem, gpu, extents);
  if (choices.empty()) return std::nullopt;
  return choices[0];
}

}  // namespace tvm_cudnn
