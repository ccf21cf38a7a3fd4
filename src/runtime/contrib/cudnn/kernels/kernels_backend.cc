#include "kernels/kernels_backend.h"

#include <algorithm>

#include "kernels/direct.h"
#include "kernels/families/choice.h"
#include "kernels/jit/program.h"
#include "kernels/successor.h"
#include "problem/chain.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::string_view kDirect = "direct";
constexpr const char* kSourceDigest = {
#include "kernels_version.inc"
};

class KernelsBackend : public Backend {
 public:
  explicit KernelsBackend(CudaDevice& device) : device_(device) {}

  std::string name() const override { return "kernels"; }
  std::string version() const override { return kSourceDigest; }

  std::optional<std::string> Refusal(const Problem& /*problem*/) const override {
    return std::nullopt;
  }

  std::vector<Offer> List(const Problem& problem, const Query& query) const override {
    if (query.unfused) return {};  // These kernels fuse every epilogue, at no cost.
    std::vector<Offer> offers;
    const Extents extents = query.any_size ? Extents::kRunTime : Extents::kFixed;
    const Gpu gpu = Gpu::Of(device_.environment());
    if (query.tier == Tier::kFavourite) {
      const auto favourite = FavouriteFor(problem, gpu, extents);
      if (favourite) offers.push_back(OfferOf(*favourite));
      return offers;
    }
    if (query.tier == Tier::kHeuristic) {
      for (const Choice& choice : ContendersFor(problem, gpu, extents, query.rewritten_from)) {
        offers.push_back(OfferOf(choice));
      }
    }
    if (IsComposite(problem)) return offers;
    if (query.tier == Tier::kFallback ||
        (offers.empty() && problem.IsDepthwise() && problem.pass == Pass::kForward)) {
      offers.push_back({{name(), std::string(kDirect)}, {}});
    }
    return offers;
  }

  Traits Inspect(const Problem& /*problem*/, const PlanId& id) const override {
    return id.engine == kDirect ? Traits() : TraitsOf(FamilyOf(id));
  }

  PlanId Successor(const Problem& problem, const PlanId& id) const override {
    std::vector<PlanId> offered = IdsOf(problem, Extents::kFixed);
    const auto is_its_own = [&](const Family& family) { return family.name == id.engine; };
    return SuccessorAmong(offered, id,
                          std::any_of(Families().begin(), Families().end(), is_its_own));
  }

  std::optional<PlanId> ForAnySize(const Problem& problem, const PlanId& id) const override {
    return id.engine == kDirect ? id : NearestAmong(IdsOf(problem, Extents::kRunTime), id);
  }

  bool HasFavourites() const override { return true; }
  bool TakesComposites() const override { return true; }

  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& compiled) const override {
    if (id.engine == kDirect && !IsComposite(problem)) return BuildDirect(problem);
    const GuestScope scope(device_.ordinal());
    const Family& family = FamilyOf(id);
    const Extents extents = id.knobs.count(kAnySize) != 0 ? Extents::kRunTime : Extents::kFixed;
    for (const Variant& variant : Variants(family, problem, extents)) {
      if (variant.knobs != id.knobs) continue;
      return Program(problem, family, variant).Load(device_.environment(), compiled);
    }
    throw RuntimeError("the kernel has no such variant for this problem");
  }

 private:
  static Traits TraitsOf(const Family& family) {
    Traits traits;
    traits.tensor_ops = family.instruction != Family::kFma;
    traits.starts_early = true;
    return traits;
  }

  Offer OfferOf(const Choice& choice) const {
    const PlanId id{name(), choice.family->name, choice.variant.knobs};
    return {id, TraitsOf(*choice.family), {}, choice.variant.estimate_us};
  }

  std::vector<PlanId> IdsOf(const Problem& problem, Extents extents) const {
    std::vector<PlanId> ids;
    for (const Family& family : Families()) {
      for (const Variant& variant : Variants(family, problem, extents)) {
        ids.push_back({name(), family.name, variant.knobs});
      }
    }
    return ids;
  }

  static const Family& FamilyOf(const PlanId& id) {
    for (const Family& family : Families()) {
      if (family.name == id.engine) return family;
    }
    throw RuntimeError("there is no kernel " + Quote(id.engine));
  }

  std::vector<Variant> Variants(const Family& family, const Problem& problem,
                                Extents extents) const {
    return VariantsOf(family, problem, Gpu::Of(device_.environment()), extents);
  }

  CudaDevice& device_;
};

}  // namespace

std::shared_ptr<const Backend> NewKernelsBackend(CudaDevice& device) {
  return std::make_shared<KernelsBackend>(device);
}

}  // namespace tvm_cudnn
