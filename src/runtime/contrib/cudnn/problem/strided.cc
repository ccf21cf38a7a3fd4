#include "problem/strided.h"

#include <algorithm>
#include <cmath>

#include "problem/binding.h"
#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

TensorDesc DescribeAny(const DLTensor& tensor, std::string_view name) {
  if (tensor.ndim < 1 || tensor.shape == nullptr) throw ValueError(Concat(name, " has no axes"));
  TensorDesc desc{
      TypeOf(tensor, name), {tensor.shape, tensor.shape + tensor.ndim}, Dims(tensor.ndim)};
  double count = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const int64_t extent = desc.dims[axis];
    if (extent < 0) throw ValueError(Concat(name, " has an axis of size ", extent));
    if (extent > 1) {
      desc.strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : std::llround(count);
    }
    count *= static_cast<double>(std::max<int64_t>(extent, 1));
    const double reach = static_cast<double>(desc.strides[axis]) * static_cast<double>(extent);
    if (std::max(count, std::abs(reach)) > kMostElements) {
      throw ValueError(Concat(name, " reaches further than 2^48 elements"));
    }
  }
  if (desc.elements() == 0) return desc;
  if (tensor.data == nullptr) throw ValueError(Concat(name, "'s data pointer is null"));
  if (AddressOf(tensor) % SizeOf(desc.dtype) != 0) {
    throw ValueError(Concat(name, " is not aligned to the size of its elements"));
  }
  return desc;
}

}  // namespace

TensorDesc DescribeFloats(const DLTensor& tensor, std::string_view name) {
  const DType dtype = TypeOf(tensor, name);
  if (IsInteger(dtype) || SizeOf(dtype) == 1) {
    throw TypeError(
        Concat(name, " is ", Name(dtype), ", but must be floating point, of 16 bits or more"));
  }
  return DescribeAny(tensor, name);
}

DLTensor ViewOf(const DLTensor& tensor, const int64_t* numbers, size_t count,
                std::string_view name) {
  if (count % 2 == 0 || *std::min_element(numbers, numbers + count) < 0) {
    throw ValueError(Concat(name, "'s view must be an offset, extents and as many strides, none ",
                            "negative, not (", Join(Dims(numbers, numbers + count), ", "), ")"));
  }
  const TensorDesc whole = DescribeAny(tensor, name);
  int64_t elements = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (whole.dims[axis] > 1 && whole.strides[axis] != elements && whole.elements() > 0) {
      throw ValueError(Concat(name, " has a view, so it must be contiguous"));
    }
    elements *= whole.dims[axis];
  }
  DLTensor view = tensor;
  view.ndim = static_cast<int32_t>(count / 2);
  view.shape = const_cast<int64_t*>(numbers + 1);
  view.strides = view.shape + view.ndim;
  auto last = static_cast<double>(numbers[0]);
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (view.shape[axis] == 0) return view;
    last += static_cast<double>(view.shape[axis] - 1) * static_cast<double>(view.strides[axis]);
  }
  if (last >= static_cast<double>(elements)) {
    throw ValueError(Concat(name, "'s view reaches past its ", elements, " elements"));
  }
  view.byte_offset += numbers[0] * SizeOf(whole.dtype);
  return view;
}

}  // namespace tvm_cudnn
