#include "problem/dtype.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::array<std::string_view, 6> kNames = {"float32", "float16", "bfloat16",
                                                    "int8",    "int32",   "float64"};
// Not "float", which is float32 to PyTorch and float64 to NumPy.
constexpr std::array<std::pair<std::string_view, DType>, 6> kAliases = {{
    {"fp16", DType::kFloat16},
    {"half", DType::kFloat16},
    {"bf16", DType::kBFloat16},
    {"fp32", DType::kFloat32},
    {"fp64", DType::kFloat64},
    {"double", DType::kFloat64},
}};
constexpr std::array<int64_t, 6> kSizes = {4, 2, 2, 1, 4, 8};
constexpr std::array<double, 6> kRoundoffs = {0x1p-24, 0x1p-11, 0x1p-8, 0, 0, 0x1p-53};

// A 16-bit IEEE-style format with this many bits of fraction.
template <int kFractionBits>
struct Float16Format {
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kSign = 0x8000;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kLowestExponent = 2 - (kSign / kOne) / 2;

  static double Decode(uint16_t bits) {
    const int magnitude = bits & (kSign - 1);
    if (magnitude > kInfinity) return std::numeric_limits<double>::quiet_NaN();
    const int binade = std::max(magnitude / kOne - 1, 0);
    const double value =
        magnitude == kInfinity
            ? std::numeric_limits<double>::infinity()
            : std::ldexp(magnitude - binade * kOne, binade + kLowestExponent - kFractionBits);
    return (bits & kSign) != 0 ? -value : value;
  }

  static uint16_t Encode(double value) {
    if (std::isnan(value)) return kSign - 1;
    const int sign = std::signbit(value) ? kSign : 0;
    if (std::isinf(value)) return sign | kInfinity;
    const int exponent = std::max(std::ilogb(value), kLowestExponent);
    // A fraction that rounds up to 2 carries into the exponent's bits by itself.
    const auto units =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent)));
    return sign | std::min((exponent - kLowestExponent) * kOne + units, kInfinity);
  }
};
using Half = Float16Format<10>;
using BFloat = Float16Format<7>;

template <typename Integer>
Integer Saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  return static_cast<Integer>(
      std::clamp<double>(std::nearbyint(value), Limits::min(), Limits::max()));
}

}  // namespace

std::string_view Name(DType dtype) { return kNames.at(static_cast<size_t>(dtype)); }

DType ParseDType(std::string_view text) {
  for (const auto& [alias, dtype] : kAliases) {
    if (EqualIgnoringCase(alias, Trim(text))) return dtype;
  }
  return ParseName<DType, TypeError>(text, kNames);
}

int64_t SizeOf(DType dtype) { return kSizes.at(static_cast<size_t>(dtype)); }
bool IsInteger(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kInt32; }
double UnitRoundoff(DType dtype) { return kRoundoffs.at(static_cast<size_t>(dtype)); }
DType DefaultAccumulator(DType input) {
  if (input == DType::kFloat64) return input;
  return IsInteger(input) ? DType::kInt32 : DType::kFloat32;
}

double Load(DType dtype, const void* data, int64_t index) {
  switch (dtype) {
    case DType::kFloat32:
      return static_cast<const float*>(data)[index];
    case DType::kFloat64:
      return static_cast<const double*>(data)[index];
    case DType::kFloat16:
      return Half::Decode(static_cast<const uint16_t*>(data)[index]);
    case DType::kBFloat16:
      return BFloat::Decode(static_cast<const uint16_t*>(data)[index]);
    case DType::kInt8:
      return static_cast<const int8_t*>(data)[index];
    case DType::kInt32:
      break;
  }
  return static_cast<const int32_t*>(data)[index];
}

void Store(DType dtype, void* data, int64_t index, double value) {
  switch (dtype) {
    case DType::kFloat32:
      static_cast<float*>(data)[index] = static_cast<float>(value);
      break;
    case DType::kFloat64:
      static_cast<double*>(data)[index] = value;
      break;
    case DType::kFloat16:
      static_cast<uint16_t*>(data)[index] = Half::Encode(value);
      break;
    case DType::kBFloat16:
      static_cast<uint16_t*>(data)[index] = BFloat::Encode(value);
      break;
    case DType::kInt8:
      static_cast<int8_t*>(data)[index] = Saturate<int8_t>(value);
      break;
    case DType::kInt32:
      static_cast<int32_t*>(data)[index] = Saturate<int32_t>(value);
      break;
  }
}

double RoundTo(DType dtype, double value) {
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  Store(dtype, element.data(), 0, value);
  return Load(dtype, element.data(), 0);
}

}  // namespace tvm_cudnn
