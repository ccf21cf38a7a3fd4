#include "problem/dtype.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

// An IEEE-style format with this many bits of fraction. One of 8 bits has no infinity, and
// saturates.
template <typename Unsigned, int kFractionBits>
struct FloatFormat {
  using Bits = Unsigned;

  static constexpr bool kSaturates = sizeof(Bits) == 1;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kSign = 1 << (8 * sizeof(Bits) - 1);
  static constexpr int kLargest = kSign - (kSaturates ? 2 : kOne);
  static constexpr int kLowestExponent = 2 - (kSign / kOne) / 2;

  static double Decode(Bits bits) {
    const int magnitude = bits & (kSign - 1);
    if (magnitude > kLargest) return std::numeric_limits<double>::quiet_NaN();
    const int binade = std::max(magnitude / kOne - 1, 0);
    const double value =
        magnitude == kLargest && !kSaturates
            ? std::numeric_limits<double>::infinity()
            : std::ldexp(magnitude - binade * kOne, binade + kLowestExponent - kFractionBits);
    return (bits & kSign) != 0 ? -value : value;
  }

  static Bits Encode(double value) {
    if (std::isnan(value)) return kSign - 1;
    const int sign = std::signbit(value) ? kSign : 0;
    if (std::isinf(value)) return sign | kLargest;
    const int exponent = std::max(std::ilogb(value), kLowestExponent);
    // A fraction that rounds up to 2 carries into the exponent's bits by itself.
    const auto units =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent)));
    return sign | std::min((exponent - kLowestExponent) * kOne + units, kLargest);
  }
};

template <typename T>
struct NativeFormat {
  using Bits = T;

  static double Decode(T bits) { return bits; }

  static T Encode(double value) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::is_integer) {
      value = std::isnan(value)
                  ? 0
                  : std::clamp<double>(std::nearbyint(value), Limits::min(), Limits::max());
    }
    return static_cast<T>(value);
  }
};

template <typename Format>
constexpr TypeInfo Row(std::string_view name, std::array<std::string_view, 2> aliases,
                       std::string_view kernel_name, double roundoff, uint64_t largest_bits) {
  using Bits = typename Format::Bits;
  return {name,
          aliases,
          kernel_name,
          sizeof(Bits),
          roundoff,
          largest_bits,
          [](const void* data, int64_t index) {
            return Format::Decode(static_cast<const Bits*>(data)[index]);
          },
          [](void* data, int64_t index, double value) {
            static_cast<Bits*>(data)[index] = Format::Encode(value);
          }};
}

// In the order of DType. "float" is no alias: it is float32 to PyTorch and float64 to NumPy.
constexpr std::array kTypes = {
    Row<NativeFormat<float>>("float32", {"fp32"}, "Float32", 0x1p-24, 0x7F800000),
    Row<FloatFormat<uint16_t, 10>>("float16", {"fp16", "half"}, "Float16", 0x1p-11, 0x7C00),
    Row<FloatFormat<uint16_t, 7>>("bfloat16", {"bf16"}, "BFloat16", 0x1p-8, 0x7F80),
    Row<NativeFormat<int8_t>>("int8", {}, "Int8", 0, 0),
    Row<NativeFormat<int32_t>>("int32", {}, "Int32", 0, 0),
    Row<NativeFormat<double>>("float64", {"fp64", "double"}, "Float64", 0x1p-53, 0x7FFULL << 52),
    Row<NativeFormat<uint8_t>>("uint8", {}, "UInt8", 0, 0),
    Row<FloatFormat<uint8_t, 3>>("float8_e4m3fn", {"fp8", "e4m3"}, "Float8", 0x1p-4, 0x7E),
};

}  // namespace

const TypeInfo& InfoOf(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)); }

DType ParseDType(std::string_view text) {
  std::vector<std::string_view> names;
  for (const TypeInfo& type : kTypes) {
    for (const std::string_view alias : type.aliases) {
      if (!alias.empty() && EqualIgnoringCase(alias, Trim(text))) text = type.name;
    }
    names.push_back(type.name);
  }
  return ParseName<DType, TypeError>(text, names);
}

DType DefaultAccumulator(DType input) {
  if (input == DType::kFloat64) return input;
  return IsInteger(input) ? DType::kInt32 : DType::kFloat32;
}

double RoundTo(DType dtype, double value) {
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  StoreValue(dtype, element.data(), 0, value);
  return Load(dtype, element.data(), 0);
}

}  // namespace tvm_cudnn
