#include "kernels/jit/tensor_map.h"

#include "device/driver.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

void CheckDriver(CUresult result) {
  if (result != CUDA_SUCCESS) throw RuntimeError(Concat("making a tensor map: CUresult ", result));
}

template <typename T>
std::vector<T> As(const Dims& dims) {
  return {dims.begin(), dims.end()};
}

// Drivers up to 13.1 set a bit that can fault the copies of a tensor under 128 KiB.
void MendSmallTensor(const TensorMapSpec& spec, CUtensorMap& map) {
  int driver = 0;
  CheckStatus(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver <= 13010 && Product(spec.dims) * spec.element_bytes < 128 * 1024) {
    map.opaque[1] &= ~(1ULL << 21);
  }
}

// The L2 cache fetches ahead, which in a narrow slice would bring the other slices' channels.
CUtensorMapL2promotion PromotionFor(const TensorMapSpec& spec) {
  const int64_t bytes = spec.dims[0] * spec.element_bytes;
  if (bytes == spec.byte_strides[0] || bytes % 256 == 0) return CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
  return bytes >= 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_64B;
}

CUtensorMap Encode(const TensorMapSpec& spec, void* data) {
  static auto* const encode_tiled =
      DriverFunction<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  static auto* const encode_im2col =
      DriverFunction<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const auto dims = As<cuuint64_t>(spec.dims);
  const auto strides = As<cuuint64_t>(spec.byte_strides);
  const auto box = As<cuuint32_t>(spec.box);
  std::vector<cuuint32_t> steps(dims.size(), 1);
  std::copy(spec.steps.begin(), spec.steps.end(), steps.begin() + 1);
  const auto type = spec.element_bytes == 4   ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                    : spec.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                              : CU_TENSOR_MAP_DATA_TYPE_UINT8;
  const int64_t row_bytes = spec.box[0] * spec.element_bytes;
  const auto swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                       : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                         : CU_TENSOR_MAP_SWIZZLE_32B;
  constexpr auto kInterleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  constexpr auto kZeroFill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  CUtensorMap map{};
  if (spec.lower.empty()) {
    CheckDriver(encode_tiled(&map, type, dims.size(), data, dims.data(), strides.data(), box.data(),
                             steps.data(), kInterleave, swizzle, PromotionFor(spec), kZeroFill));
  } else {
    CheckDriver(encode_im2col(&map, type, dims.size(), data, dims.data(), strides.data(),
                              As<int>(spec.lower).data(), As<int>(spec.upper).data(), box[0],
                              box[1], steps.data(), kInterleave, swizzle, PromotionFor(spec),
                              kZeroFill));
  }
  MendSmallTensor(spec, map);
  return map;
}

alignas(kFullAlignment) char stand_in;

}  // namespace

TensorMap::TensorMap(const TensorMapSpec& spec) : spec_(spec), map_(Encode(spec, &stand_in)) {}

CUtensorMap TensorMap::For(const Operands& operands) const {
  static auto* const replace =
      DriverFunction<decltype(cuTensorMapReplaceAddress)>("cuTensorMapReplaceAddress");
  const int gap = operands.gaps[spec_.role];
  if (gap > 0) return Encode(spec_.WithGap(gap), operands.At({spec_.member, spec_.role}));
  CUtensorMap map = map_;
  CheckDriver(replace(&map, operands.At({spec_.member, spec_.role})));
  return map;
}

}  // namespace tvm_cudnn
