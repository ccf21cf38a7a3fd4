#include "kernels/kernels_backend.h"

#include <algorithm>

#include "kernels/direct.h"
#include "kernels/jit/program.h"
#include "kernels/successor.h"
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
    if (query.tier == Tier::kHeuristic) {
      for (const Family& family : Families()) {
        if (family.general && (query.rewritten || !IsNative(family))) continue;
        for (const Variant& variant : Variants(family, problem)) {
          offers.push_back({{name(), family.name, variant.knobs}, TraitsOf(family)});
        }
      }
    }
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
    std::vector<PlanId> offered;
    for (const Offer& offer : List(problem, {})) offered.push_back(offer.id);
    const auto is_its_own = [&](const Family& family) { return family.name == id.engine; };
    return SuccessorAmong(offered, id,
                          std::any_of(Families().begin(), Families().end(), is_its_own));
  }

  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& compiled) const override {
    if (id.engine == kDirect) return BuildDirect(problem);
    const GuestScope scope(device_.ordinal());
    const Family& family = FamilyOf(id);
    for (const Variant& variant : Variants(family, problem)) {
      if (variant.knobs != id.knobs) continue;
      return Program(problem, family, variant).Load(device_.environment(), compiled);
    }
    throw RuntimeError("the kernel has no such variant for this problem");
  }

 private:
  static Traits TraitsOf(const Family& family) {
    Traits traits;
    traits.tensor_ops = family.instruction != Family::kFma;
    return traits;
  }

  // Where there is WGMMA, the same tiles on mma.sync run only if a plan id names them.
  bool IsNative(const Family& family) const {
    return family.instruction == Family::kWgmma ||
           !TiledFamily().RunsOn(device_.environment().compute_capability);
  }

  static const Family& FamilyOf(const PlanId& id) {
    for (const Family& family : Families()) {
      if (family.name == id.engine) return family;
    }
    throw RuntimeError("there is no kernel " + Quote(id.engine));
  }

  std::vector<Variant> Variants(const Family& family, const Problem& problem) const {
    return VariantsOf(family, problem, Gpu::Of(device_.environment()));
  }

  CudaDevice& device_;
};

}  // namespace

std::shared_ptr<const Backend> NewKernelsBackend(CudaDevice& device) {
  return std::make_shared<KernelsBackend>(device);
}

}  // namespace tvm_cudnn
