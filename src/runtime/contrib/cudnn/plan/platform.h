#ifndef TVM_CUDNN_PLAN_PLATFORM_H_
#define TVM_CUDNN_PLAN_PLATFORM_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/backend.h"
#include "plan/device.h"
#include "support/text.h"

namespace tvm_cudnn {

struct BatchedProduct;

/// Turns a problem into another one, plus small steps around it.
class Rewrite {
 public:
  virtual ~Rewrite() = default;
  virtual std::string name() const = 0;

  /// Nothing if the rewrite does not apply.
  virtual std::optional<Problem> Apply(const Problem& problem) const = 0;

  /// A plan for `problem`, from a plan for what Apply made of it.
  virtual std::unique_ptr<Plan> Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                     Device& device) const = 0;
};

/// A device with all that can run on it.
struct Platform {
  std::shared_ptr<Device> device;
  std::vector<std::shared_ptr<const Backend>> backends;  // In the untuned order.
  std::vector<std::shared_ptr<const Rewrite>> rewrites;  // Outermost first.
  /// Makes every operand plain. It stays outside the race, so that strides and alignment neither
  /// cause more tuning nor change the engine.
  std::shared_ptr<const Rewrite> staging;
  /// Plans attention, or a product of matrices. These are neither tuned nor stored.
  std::function<std::unique_ptr<Plan>(const BatchedProduct&, const Settings&)> build_product;
};

/// The backend or rewrite of that name. Throws RuntimeError if there is none.
template <typename Part>
const Part& Named(const std::vector<std::shared_ptr<const Part>>& parts, const std::string& name) {
  for (const auto& part : parts) {
    if (part->name() == name) return *part;
  }
  throw RuntimeError(Quote(name) + " is not available on this device");
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_PLATFORM_H_
