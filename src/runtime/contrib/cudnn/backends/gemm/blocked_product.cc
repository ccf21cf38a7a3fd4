#include "backends/gemm/blocked_product.h"

#include <algorithm>
#include <numeric>

#include "device/attention_weights.h"
#include "plan/device.h"
#include "problem/dtype.h"
#include "support/ceil_div.h"

namespace tvm_cudnn {
namespace {

// Enough queries of 65536 keys for the second product to fill a large GPU.
constexpr int64_t kMostBlockBytes = int64_t{192} << 20;

// The size of the fewest equal parts, none larger than `most`, that cover `total`.
int64_t EvenPart(int64_t total, int64_t most) {
  const int64_t parts = (total - 1) / std::max<int64_t>(most, 1) + 1;
  return (total - 1) / parts + 1;
}

// Cuts a product into blocks of one shape. cuBLASLt steps along one batch axis: the longest.
class Blocks {
 public:
  Blocks(const BatchedProduct& product, int64_t most_rows) : product_(product) {
    PerBatchAxis& batch = product_.batch;
    const auto longest = std::max_element(batch.begin(), batch.end()) - batch.begin();
    std::swap(batch[0], batch.at(longest));
    for (Matrices& each : product_.operands.items) {
      std::swap(each.batch_strides[0], each.batch_strides.at(longest));
    }
    const int64_t all_rows = product.operands[Role::kY].rows;
    rows_ = EvenPart(all_rows, most_rows);
    count_ = EvenPart(batch[0], std::min(most_rows / all_rows, kMostImages));
  }

  int64_t count() const { return count_; }
  int64_t rows() const { return rows_; }

  Matrices Of(Role role) const {
    Matrices part = product_.operands[role];
    if (HasRowsOfY(role) && rows_ < part.rows) {
      part.rows = rows_;
      part.alignment = std::gcd(part.alignment, part.row_stride * SizeOf(part.dtype));
    }
    return part;
  }

  // Calls `body` with each block's operands and first row. The last block along an axis overlaps
  // the one before, and writes the same values again.
  template <typename Body>
  void ForEach(const Operands& operands, const Body& body) const {
    const int64_t length = product_.batch[0];
    const int64_t all_rows = product_.operands[Role::kY].rows;
    for (int64_t outer = 0; outer < product_.count(); outer += length) {
      for (int64_t inner = 0; inner < length; inner += count_) {
        for (int64_t row = 0; row < all_rows; row += rows_) {
          const int64_t first_row = std::min(row, all_rows - rows_);
          body(At(operands, outer + std::min(inner, length - count_), first_row), first_row);
        }
      }
    }
  }

 private:
  static bool HasRowsOfY(Role role) { return role != kRight && role != kValues; }

  Operands At(Operands operands, int64_t index, int64_t row) const {
    for (const Role role : {kLeft, kRight, kValues, Role::kBias, Role::kY}) {
      if (operands[role] == nullptr) continue;
      const Matrices& matrices = product_.operands[role];
      const int64_t offset =
          product_.OffsetOf(role, index) + (HasRowsOfY(role) ? row * matrices.row_stride : 0);
      operands[role] = static_cast<char*>(operands[role]) + offset * SizeOf(matrices.dtype);
    }
    return operands;
  }

  BatchedProduct product_;
  int64_t rows_;
  int64_t count_;
};

class MatmulPlan : public Plan {
 public:
  MatmulPlan(const BatchedProduct& product, const StridedGemm::Library& library)
      : blocks_(product, INT32_MAX),
        gemm_(library, blocks_.count(), blocks_.Of(kLeft), blocks_.Of(kRight),
              blocks_.Of(Role::kY)) {}

  int64_t workspace_bytes() const override { return gemm_.workspace_bytes(); }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    blocks_.ForEach(operands, [&](const Operands& block, int64_t /*first_row*/) {
      gemm_.Run(1, block[kLeft], block[kRight], block[Role::kY], workspace, stream);
    });
  }

 private:
  Blocks blocks_;
  StridedGemm gemm_;
};

int64_t PitchOf(const BatchedProduct& product) {
  constexpr int64_t kMultiple = AttentionWeights::kPitchMultiple;
  return CeilDiv(product.operands[kValues].rows, kMultiple) * kMultiple;
}

// The workspace holds a block's float32 scores, then its weights, then what cuBLASLt needs.
class AttentionPlan : public Plan {
 public:
  AttentionPlan(const BatchedProduct& product, const StridedGemm::Library& library,
                int64_t most_rows)
      : blocks_(product, most_rows),
        scale_(static_cast<float>(product.scale)),
        softmax_{blocks_.count(),
                 blocks_.rows(),
                 product.operands[kValues].rows,
                 PitchOf(product),
                 product.operands[kValues].dtype,
                 product.causal,
                 blocks_.Of(Role::kBias)},
        scoring_(library, blocks_.count(), blocks_.Of(kLeft), blocks_.Of(kRight),
                 Held(DType::kFloat32)),
        mixing_(library, blocks_.count(), Held(softmax_.dtype), blocks_.Of(kValues),
                blocks_.Of(Role::kY)) {}

  int64_t workspace_bytes() const override {
    return HeldBytes(DType::kFloat32) + HeldBytes(softmax_.dtype) +
           std::max(scoring_.workspace_bytes(), mixing_.workspace_bytes());
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    char* const weights = static_cast<char*>(workspace) + HeldBytes(DType::kFloat32);
    char* const rest = weights + HeldBytes(softmax_.dtype);
    AttentionWeights softmax = softmax_;
    blocks_.ForEach(operands, [&](const Operands& block, int64_t first_row) {
      scoring_.Run(scale_, block[kLeft], block[kRight], workspace, rest, stream);
      softmax.first_row = first_row;
      softmax.bias = block[Role::kBias];
      LaunchAttentionWeights(softmax, static_cast<float*>(workspace), weights,
                             static_cast<cudaStream_t>(stream));
      mixing_.Run(1 / AttentionWeights::kTotal, weights, block[kValues], block[Role::kY], rest,
                  stream);
    });
  }

 private:
  Matrices Held(DType dtype) const {
    const int64_t pitch = softmax_.pitch;
    return {dtype, softmax_.rows, softmax_.keys, pitch, 1, {softmax_.rows * pitch}, kFullAlignment};
  }

  int64_t HeldBytes(DType dtype) const {
    return AlignUp(softmax_.count * softmax_.rows * softmax_.pitch * SizeOf(dtype));
  }

  Blocks blocks_;
  float scale_;
  AttentionWeights softmax_;
  StridedGemm scoring_;
  StridedGemm mixing_;
};

}  // namespace

std::unique_ptr<Plan> BuildBlockedProduct(const BatchedProduct& product,
                                          const StridedGemm::Library& library) {
  if (!product.is_attention) return std::make_unique<MatmulPlan>(product, library);
  StridedGemm::Library sharing = library;
  sharing.workspace_limit /= 4;
  const int64_t bytes = std::min(library.workspace_limit / 2, kMostBlockBytes);
  const int64_t score_bytes = SizeOf(DType::kFloat32) + SizeOf(product.operands[kValues].dtype);
  return std::make_unique<AttentionPlan>(product, sharing, bytes / score_bytes / PitchOf(product));
}

}  // namespace tvm_cudnn
