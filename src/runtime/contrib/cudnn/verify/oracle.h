#ifndef TVM_CUDNN_VERIFY_ORACLE_H_
#define TVM_CUDNN_VERIFY_ORACLE_H_

#include <map>
#include <unordered_map>
#include <vector>

#include "plan/backend.h"
#include "plan/seeded_values.h"
#include "problem/chain.h"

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

  /// `index` is into the member's result, channels first. An oracle serves one thread.
  Expectation At(size_t member, const Dims& index) const;

 private:
  struct Source {
    double operator[](int64_t offset) const { return values(offset - lowest); }

    TensorDesc tensor{};
    SeededValues values;
    int64_t lowest = 0;
  };

  struct Member {
    PerRole<Source> sources;
    double sum_error;   // Relative to a sum's magnitude.
    double tile_error;  // Absolute.
    mutable std::unordered_map<int64_t, Expectation> results = {};  // That others have read.
    mutable std::map<Dims, std::pair<double, double>> norms = {};   // See Normalized.
  };

  struct Total {
    double sum = 0;
    double squares = 0;
    double carried = 0;  // The squares of what the inputs' tolerances add.
    int64_t products = 0;
  };

  /// A value on its way through steps, with its own tolerance and that which its inputs carried.
  struct Value {
    double value, own, carried;
  };

  Expectation Read(Operand operand, Dims index) const;
  /// An element of the first input, after the norm if there is one.
  Value Normalized(size_t member, Dims index) const;
  /// A result before any pool or shuffle.
  Expectation Unsampled(size_t member, const Dims& index) const;
  Value Apply(size_t member, bool is_prologue, const Dims& index, Value value) const;

  /// Adds the products of `count` elements of each input, from these offsets and with these steps.
  void Add(size_t member, const std::array<int64_t, 2>& offsets,
           const std::array<int64_t, 2>& steps, int64_t count, Total& total) const;
  /// The same where the first input is computed. `at` is its first element.
  void AddComputed(size_t member, Dims at, int64_t offset, int64_t step, int64_t count,
                   Total& total) const;
  Total SumOverFilter(size_t member, const Dims& index) const;
  Total SumOverBatch(const Dims& index) const;

  Problem problem_;
  Traits traits_;
  std::vector<Member> members_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_VERIFY_ORACLE_H_
