#ifndef TVM_CUDNN_VERIFY_ORACLE_H_
#define TVM_CUDNN_VERIFY_ORACLE_H_

#include "plan/backend.h"
#include "plan/seeded_values.h"

namespace tvm_cudnn {

struct Expectation {
  double value = 0;
  double tolerance = 0;
  bool has_products = false;  // False where the filter meets only padding.
};

/// Computes single outputs of a problem on seeded data, in float64 and from the definition.
class Oracle {
 public:
  /// The tolerance allows for the arithmetic that `traits` declare, and no more.
  Oracle(const Problem& problem, const Traits& traits, uint64_t seed);

  /// `index` is into the output, channels first.
  Expectation At(const Dims& index) const;

 private:
  struct Source {
    double operator[](int64_t offset) const { return values(offset - lowest); }

    TensorDesc tensor{};
    SeededValues values;
    int64_t lowest = 0;
  };

  struct Total {
    double sum = 0;
    double squares = 0;
    int64_t products = 0;
  };

  /// Adds the products of `count` elements of each input, from these offsets and with these steps.
  void Add(const std::array<int64_t, 2>& offsets, const std::array<int64_t, 2>& steps,
           int64_t count, Total& total) const;
  Total SumOverFilter(const Dims& index) const;
  Total SumOverBatch(const Dims& index) const;

  Problem problem_;
  PerRole<Source> sources_;
  double sum_error_;         // Relative to a sum's magnitude.
  double tile_error_;        // Absolute.
  double activation_error_;  // Relative.
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_VERIFY_ORACLE_H_
