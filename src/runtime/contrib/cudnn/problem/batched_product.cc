#include "problem/batched_product.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "problem/binding.h"
#include "problem/dtype.h"
#include "problem/strided.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::array<std::string_view, 2> kSwitches = {"false", "true"};

double ParseScale(const std::string& text) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  double scale = 0;
  if (!(in >> scale) || !in.eof() || !std::isfinite(static_cast<float>(scale))) {
    throw ValueError(Quote(text) + " is not a finite float32 number");
  }
  return scale;
}

void ReadKey(const std::string& key, const std::string& value, BatchedProduct& product) {
  if (key == "scale") {
    product.scale = ParseScale(value);
  } else if (key == "causal") {
    product.causal = ParseName<bool>(value, kSwitches);
  } else {
    throw ValueError("attention's keys are scale and causal");
  }
}

// A call's tensors, and the checks that compare them.
class Call {
 public:
  explicit Call(const BatchedProduct::Tensors& tensors) : tensors_(tensors) {
    for (const Role role : {kLeft, kRight, kValues, Role::kBias, Role::kY}) {
      if (tensors[role] == nullptr) continue;
      roles_.push_back(role);
      descs_[role] = DescribeFloats(*tensors[role], NameOf(role));
      if (tensors[role]->ndim < 2 && role != Role::kBias) {
        throw ValueError(Concat(NameOf(role), " has one axis, but needs at least two"));
      }
    }
  }

  const std::vector<Role>& roles() const { return roles_; }

  std::string_view NameOf(Role role) const {
    return NameInProduct(role, tensors_[kValues] != nullptr);
  }

  // Axes count from the last, and go on past the first as broadcasting has it.
  int64_t Extent(Role role, size_t axis) const {
    const Dims& dims = descs_[role].dims;
    return axis < dims.size() ? dims[dims.size() - 1 - axis] : 1;
  }

  int64_t Stride(Role role, size_t axis) const {
    const Dims& strides = descs_[role].strides;
    return axis < strides.size() ? strides[strides.size() - 1 - axis] : 0;
  }

  Matrices MatricesOf(Role role) const {
    const auto misalignment = static_cast<int64_t>(AddressOf(*tensors_[role]) % kFullAlignment);
    return {descs_[role].dtype,
            Extent(role, 1),
            Extent(role, 0),
            Stride(role, 1),
            Stride(role, 0),
            {},
            std::gcd(misalignment, int64_t{kFullAlignment})};
  }

  void CheckShapes(bool is_attention) const {
    Match(Role::kY, 1, kLeft, 1);
    Match(kRight, is_attention ? 0 : 1, kLeft, 0);
    Match(Role::kY, 0, is_attention ? kValues : kRight, 0);
    if (is_attention) Match(kValues, 1, kRight, 1);
    for (const Role role : roles_) {
      for (size_t axis = role == Role::kBias ? 0 : 2; axis < descs_[role].dims.size(); ++axis) {
        if (Extent(role, axis) == 1) continue;
        Match(role, axis, axis == 0 ? kRight : Role::kY, std::max<size_t>(axis, 1));
      }
    }
  }

  void CheckTypes(bool is_attention) const {
    const DType input = descs_[kLeft].dtype;
    if (input == DType::kFloat64) {
      throw TypeError(Concat(NameOf(kLeft), " must be float32, float16 or bfloat16, not float64"));
    }
    for (const Role role : roles_) {
      const DType dtype = descs_[role].dtype;
      const bool may_widen = role == (is_attention ? Role::kBias : Role::kY);
      if (dtype != input && (!may_widen || dtype != DType::kFloat32)) {
        throw TypeError(Concat(NameOf(role), " is ", Name(dtype), ", but ", NameOf(kLeft), " is ",
                               Name(input)));
      }
    }
  }

  void CheckPlaces() const {
    const DLTensor& y = *tensors_[Role::kY];
    if (!HasDistinctElements(descs_[Role::kY])) {
      throw ValueError("y's strides make it overlap itself");
    }
    const Footprint written(descs_[Role::kY]);
    for (const Role role : roles_) {
      const DLTensor& tensor = *tensors_[role];
      if (Name(tensor.device) != Name(y.device)) {
        throw ValueError(
            Concat(NameOf(role), " is on ", Name(tensor.device), ", but y is on ", Name(y.device)));
      }
      if (descs_[role].elements() == 0) {
        throw ValueError(Concat(NameOf(role), " is empty, but y is not"));
      }
      const Matrices matrices = MatricesOf(role);
      if (role != Role::kBias && !matrices.IsColumnMajor() &&
          !matrices.Transposed().IsColumnMajor()) {
        throw ValueError(Concat(NameOf(role), " needs contiguous rows or columns that lie apart, ",
                                "but has strides (", Join(descs_[role].strides, ", "), ")"));
      }
      if (role != Role::kY &&
          Footprint(descs_[role]).MayOverlap(AddressOf(tensor), written, AddressOf(y))) {
        throw ValueError(Concat("y overlaps ", NameOf(role), " in memory"));
      }
    }
  }

 private:
  void Match(Role role, size_t axis, Role other, size_t other_axis) const {
    if (Extent(role, axis) == Extent(other, other_axis)) return;
    throw ValueError(Concat("axis -", axis + 1, " of ", NameOf(role), ", whose shape is (",
                            Join(descs_[role].dims, ", "), "), must match axis -", other_axis + 1,
                            " of ", NameOf(other), ", whose shape is (",
                            Join(descs_[other].dims, ", "), ")"));
  }

  const BatchedProduct::Tensors& tensors_;
  std::vector<Role> roles_;
  PerRole<TensorDesc> descs_;
};

// An axis that continues the one inside it, in every operand, joins that one.
void BindBatch(const Call& call, size_t rank, BatchedProduct& product) {
  size_t used = 0;
  for (size_t axis = 2; axis < rank; ++axis) {
    const int64_t extent = call.Extent(Role::kY, axis);
    if (extent == 1) continue;
    const auto continues = [&](Role role) {
      const int64_t inner = product.operands[role].batch_strides.at(used - 1);
      return call.Stride(role, axis) == inner * product.batch.at(used - 1);
    };
    if (used > 0 && std::all_of(call.roles().begin(), call.roles().end(), continues)) {
      product.batch.at(used - 1) *= extent;
      continue;
    }
    if (used == kMostBatchAxes) {
      throw ValueError(Concat("the tensors have more than ", used, " strided batch axes"));
    }
    for (const Role role : call.roles()) {
      Matrices& matrices = product.operands[role];
      const int64_t stride = matrices.batch_strides.at(used) = call.Stride(role, axis);
      matrices.alignment = std::gcd(matrices.alignment, stride * SizeOf(matrices.dtype));
    }
    product.batch.at(used++) = extent;
  }
}

}  // namespace

Matrices Matrices::Transposed() const {
  return {dtype, columns, rows, column_stride, row_stride, batch_strides, alignment};
}

bool Matrices::IsColumnMajor() const {
  return (rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows);
}

BatchedProduct BatchedProduct::Bind(std::string_view spec, const Tensors& tensors) {
  BatchedProduct product;
  product.is_attention = tensors[kValues] != nullptr;
  product.has_bias = tensors[Role::kBias] != nullptr;
  const Call call(tensors);
  if (product.is_attention) product.scale = 1 / std::sqrt(call.Extent(kLeft, 0));
  for (const auto& pair : ParseKeyValues(spec)) {
    InContext(Quote(pair.first), [&] { ReadKey(pair.first, pair.second, product); });
  }
  call.CheckTypes(product.is_attention);
  call.CheckShapes(product.is_attention);
  const DLTensor& y = *tensors[Role::kY];
  if (std::count(y.shape, y.shape + y.ndim, 0) > 0) {
    product.batch[0] = 0;
    return product;
  }
  call.CheckPlaces();
  for (const Role role : call.roles()) product.operands[role] = call.MatricesOf(role);
  if (product.is_attention) product.operands[kRight] = product.operands[kRight].Transposed();
  BindBatch(call, y.ndim, product);
  return product;
}

std::string BatchedProduct::Key() const {
  std::string key;
  const auto put = [&](const auto&... values) {
    (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  };
  put(is_attention, has_bias, causal, scale, batch);
  for (const Matrices& each : operands.items) {
    put(each.dtype, each.rows, each.columns, each.row_stride, each.column_stride,
        each.batch_strides, each.alignment);
  }
  return key;
}

int64_t BatchedProduct::count() const {
  return std::accumulate(batch.begin(), batch.end(), int64_t{1}, std::multiplies<>());
}

int64_t BatchedProduct::OffsetOf(Role role, int64_t index) const {
  int64_t offset = 0;
  for (size_t axis = 0; axis < kMostBatchAxes; ++axis) {
    offset += index % batch.at(axis) * operands[role].batch_strides.at(axis);
    index /= batch.at(axis);
  }
  return offset;
}

std::string_view NameInProduct(Role role, bool is_attention) {
  if (role == kLeft) return is_attention ? "q" : "a";
  if (role == kRight) return is_attention ? "k" : "b";
  return role == kValues ? "v" : Name(role);
}

}  // namespace tvm_cudnn
