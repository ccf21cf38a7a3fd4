#ifndef TVM_CUDNN_TUNING_KNOWN_SIZES_H_
#define TVM_CUDNN_TUNING_KNOWN_SIZES_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "store/store.h"
#include "support/bounded_cache.h"
#include "tuning/policy.h"

namespace tvm_cudnn {

/// The sizes at which one device has met each layer: a problem but for its batch and extents.
class KnownSizes {
 public:
  /// A layer that has been tuned at this many sizes lends their plans to further ones.
  static constexpr size_t kEnough = 5;

  void Add(const Policy& policy, const Report& report);

  /// Whether this process has decided the layer at another size.
  bool HasOther(const Policy& policy, const Problem& problem);

  /// Whether the layer has been decided at kEnough sizes, here or in the store, but not at this
  /// one.
  bool IsFurther(const Policy& policy, const Problem& problem, const Environment& environment);

  /// The plans of the nearest size that was tuned, here or in the store, best first. None unless
  /// there are kEnough such sizes.
  std::vector<std::string> NearestRanking(const Policy& policy, const Problem& problem,
                                          const Environment& environment);

 private:
  struct Size {
    Problem problem;
    std::vector<std::string> ranking;  // Empty unless it was tuned.
  };

  struct Layer {
    std::vector<Size> sizes;
    bool has_read_store = false;
  };

  std::shared_ptr<Layer> LayerOf(const Policy& policy, const Problem& problem);
  std::shared_ptr<Layer> WithStored(const Policy& policy, const Problem& problem,
                                    const Environment& environment);
  static void Add(Layer& layer, const Report& report);

  std::mutex mutex_;
  BoundedCache<Layer> layers_;
  std::map<std::string, std::multimap<std::string, Problem>> stored_;  // By folder and by layer.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TUNING_KNOWN_SIZES_H_
