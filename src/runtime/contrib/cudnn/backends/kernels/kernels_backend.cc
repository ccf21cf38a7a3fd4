#include <tvm/ffi/extra/base64.h>

#include <algorithm>

#include "backends/cuda_backends.h"
#include "backends/kernels/direct.h"
#include "backends/kernels/loaded_kernel.h"
#include "backends/kernels/program.h"
#include "backends/kernels/successor.h"
#include "backends/kernels/tensor_map.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::string_view kDirect = "direct";
constexpr const char* kSourceDigest = {
#include "kernels_version.inc"
};

class ProgramPlan : public Plan {
 public:
  /// `compiled` is a fingerprint and a cubin in base64. It is used only if the source is the same.
  ProgramPlan(const Program& program, const Variant& variant, const std::string& compiled,
              const Environment& gpu)
      : fingerprint_(program.Fingerprint()),
        cubin_(compiled.rfind(fingerprint_, 0) == 0
                   ? std::string(tvm::ffi::Base64Decode(compiled.substr(fingerprint_.size())))
                   : program.Compile(gpu.compute_capability)),
        kernel_(cubin_, "Convolve", variant.threads, variant.shared_bytes, gpu),
        blocks_(variant.blocks),
        maps_(variant.maps.begin(), variant.maps.end()) {
    const int64_t multiple = variant.persistent_multiple;
    if (multiple == 0) return;
    const int64_t resident = int64_t{kernel_.ResidentBlocks()} * gpu.sm_count;
    blocks_ = std::min(blocks_, std::max<int64_t>(resident / multiple, 1) * multiple);
  }

  int64_t workspace_bytes() const override { return 0; }

  void Run(const Operands& operands, void* /*workspace*/, Stream stream) const override {
    Operands addresses = operands;
    std::array<CUtensorMap, kMostTensorMaps> maps;
    for (size_t i = 0; i < maps_.size(); ++i) maps.at(i) = maps_[i].For(operands);
    std::array<void*, 1 + kMostTensorMaps> arguments = {&addresses, &maps[0], &maps[1]};
    kernel_.Launch(blocks_, arguments.data(), stream);
  }

  std::string Compiled() const override {
    return fingerprint_ + std::string(tvm::ffi::Base64Encode(tvm::ffi::Bytes(cubin_)));
  }

 private:
  std::string fingerprint_;
  std::string cubin_;
  LoadedKernel kernel_;
  int64_t blocks_;
  std::vector<TensorMap> maps_;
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
      return std::make_unique<ProgramPlan>(Program(problem, family, variant), variant, compiled,
                                           device_.environment());
    }
    throw RuntimeError("the kernel has no such variant for this problem");
  }

 private:
  static Traits TraitsOf(const Family& family) {
    Traits traits;
    traits.tensor_ops = family.tensor_ops;
    return traits;
  }

  static const Family& FamilyOf(const PlanId& id) {
    for (const Family& family : Families()) {
      if (family.name == id.engine) return family;
    }
    throw RuntimeError("there is no kernel " + Quote(id.engine));
  }

  std::vector<Variant> Variants(const Family& family, const Problem& problem) const {
    const bool supported = family.RunsOn(device_.environment().compute_capability);
    return supported ? VariantsOf(family, problem) : std::vector<Variant>();
  }

  CudaDevice& device_;
};

}  // namespace

std::shared_ptr<const Backend> NewKernelsBackend(CudaDevice& device) {
  return std::make_shared<KernelsBackend>(device);
}

}  // namespace tvm_cudnn
