#include "backends/reference/reference_product.h"

#include <algorithm>
#include <cmath>

#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

using Row = std::vector<double>;

Row Times(const Row& row, const std::vector<Row>& matrix) {
  Row sums(matrix[0].size());
  for (size_t i = 0; i < row.size(); ++i) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += row[i] * matrix[i][j];
  }
  return sums;
}

void Normalize(Row& scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - largest);
  for (double& score : scores) score /= total;
}

class ReferenceProduct : public Plan {
 public:
  explicit ReferenceProduct(const BatchedProduct& product) : product_(product) {}

  int64_t workspace_bytes() const override { return 0; }

  void Run(const Operands& operands, void* /*workspace*/, Stream /*stream*/) const override {
    for (int64_t index = 0; index < product_.count(); ++index) RunOne(operands, index);
  }

 private:
  void RunOne(const Operands& operands, int64_t index) const {
    const auto start = [&](Role role, int64_t row) {
      return product_.OffsetOf(role, index) + row * product_.operands[role].row_stride;
    };
    const auto read_row = [&](Role role, int64_t row, size_t length) {
      const Matrices& from = product_.operands[role];
      Row values(length);
      int64_t offset = start(role, row);
      for (double& value : values) {
        value = Load(from.dtype, operands[role], offset);
        offset += from.column_stride;
      }
      return values;
    };
    const auto read = [&](Role role) {
      std::vector<Row> rows;
      rows.reserve(product_.operands[role].rows);
      for (int64_t row = 0; row < product_.operands[role].rows; ++row) {
        rows.push_back(read_row(role, row, product_.operands[role].columns));
      }
      return rows;
    };
    const std::vector<Row> right = read(kRight);
    const std::vector<Row> values = read(kValues);
    const Matrices& y = product_.operands[Role::kY];
    for (int64_t row = 0; row < y.rows; ++row) {
      Row sums = Times(read_row(kLeft, row, right.size()), right);
      if (product_.is_attention) {
        const size_t keys = sums.size();
        const Row bias = product_.has_bias ? read_row(Role::kBias, row, keys) : Row(keys);
        for (size_t key = 0; key < keys; ++key) {
          const bool is_hidden = product_.causal && static_cast<int64_t>(key) > row;
          sums[key] = is_hidden ? -INFINITY : product_.scale * sums[key] + bias[key];
        }
        Normalize(sums);
        sums = Times(sums, values);
      }
      const int64_t first = start(Role::kY, row);
      for (int64_t i = 0; i < y.columns; ++i) {
        StoreValue(y.dtype, operands[Role::kY], first + i * y.column_stride, sums[i]);
      }
    }
  }

  BatchedProduct product_;
};

}  // namespace

std::unique_ptr<Plan> BuildReferenceProduct(const BatchedProduct& product,
                                            const Settings& /*settings*/) {
  return std::make_unique<ReferenceProduct>(product);
}

}  // namespace tvm_cudnn
