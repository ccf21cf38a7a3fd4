#include "registry/products.h"

#include "problem/batched_product.h"
#include "problem/binding.h"
#include "registry/planners.h"
#include "support/per_process.h"
#include "tuning/policy.h"

namespace tvm_cudnn {
namespace {

struct BoundProduct {
  Device* device;
  std::shared_ptr<const Plan> plan;
};

using ProductCache = BoundedCache<const BoundProduct>;

std::shared_ptr<const BoundProduct> PlanFor(const BatchedProduct& product, DLDevice where) {
  const Policy& policy = Policy::Current();
  const std::string key = product.Key() + std::to_string(policy.id) + Name(where);
  ProductCache& cache = PerProcess<ProductCache>();
  if (auto found = cache.Find(key)) return found;
  const Platform& platform = PlannerFor(where).platform();
  Device& device = *platform.device;
  const BoundProduct bound{&device, device.Own(platform.build_product(product, policy.settings))};
  return cache.Add(key, std::make_shared<const BoundProduct>(bound), policy.settings.cached_plans);
}

tvm::ffi::Any Multiply(bool is_attention, Arguments& args) {
  const std::string_view spec = is_attention ? args.Text("spec") : "";
  BatchedProduct::Tensors tensors;
  Operands operands;
  const auto take = [&](Role role) {
    tensors[role] = args.View(NameInProduct(role, is_attention));
    operands[role] = static_cast<char*>(tensors[role]->data) + tensors[role]->byte_offset;
  };
  take(kLeft);
  take(kRight);
  if (is_attention) take(kValues);
  if (is_attention && args.CountTensors() > 1) take(Role::kBias);
  take(Role::kY);
  args.Finish();

  const BatchedProduct product = BatchedProduct::Bind(spec, tensors);
  if (product.count() == 0) return {};
  const std::shared_ptr<const BoundProduct> bound = PlanFor(product, tensors[kLeft]->device);
  const NamedRange range(*bound->device, is_attention ? "attention" : "matmul");
  bound->device->Execute(bound->plan, operands, CurrentStream(*tensors[kLeft]));
  return {};
}

}  // namespace

std::vector<PackedFunction> ProductFunctions() {
  return {{"tvm_cudnn.attention", [](Arguments& args) { return Multiply(true, args); }},
          {"tvm_cudnn.matmul", [](Arguments& args) { return Multiply(false, args); }}};
}

void ForgetProductPlans() { PerProcess<ProductCache>().Clear(); }

}  // namespace tvm_cudnn
