#include "problem/dtype.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

namespace tvm_cudnn {
namespace {

double Decode(DType dtype, int bits) {
  const auto element = static_cast<uint16_t>(bits);
  return Load(dtype, &element, 0);
}

int Encode(DType dtype, double value) {
  uint16_t element = 0xABCD;
  StoreValue(dtype, &element, 0, value);
  return element;
}

// IEEE 754 binary16, from its definition.
double Binary16(int bits) {
  const int exponent = bits >> 10 & 31;
  const double fraction = (bits & 1023) / 1024.0;
  double magnitude = (1 + fraction) * std::pow(2, exponent - 15);
  if (exponent == 0) magnitude = fraction * std::pow(2, -14);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >= 0x8000 ? -magnitude : magnitude;
}

double TopHalfOfFloat(int bits) {
  const uint32_t wide = static_cast<uint32_t>(bits) << 16;
  float value = 0;
  std::memcpy(&value, &wide, sizeof(value));
  return value;
}

void ExpectEveryPattern(DType dtype, double (*reference)(int)) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    const double value = reference(bits);
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(Decode(dtype, bits))) << bits;
      ASSERT_TRUE(std::isnan(reference(Encode(dtype, value))));
      continue;
    }
    ASSERT_EQ(Decode(dtype, bits), value) << bits;
    ASSERT_EQ(Encode(dtype, value), bits);
    const double next = reference(bits + 1);
    if (!std::isfinite(next) || std::isinf(value)) continue;
    const double tie = (value + next) / 2;
    ASSERT_EQ(Encode(dtype, tie), bits + bits % 2);
    ASSERT_EQ(Encode(dtype, std::nextafter(tie, value)), bits);
    ASSERT_EQ(Encode(dtype, std::nextafter(tie, next)), bits + 1);
  }
}

TEST(Codecs, EveryFloat16IsExactAndTiesGoToEven) { ExpectEveryPattern(DType::kFloat16, Binary16); }

TEST(Codecs, EveryBFloat16IsExactAndTiesGoToEven) {
  ExpectEveryPattern(DType::kBFloat16, TopHalfOfFloat);
}

TEST(Codecs, FloatsOverflowToInfinityAndUnderflowToZero) {
  EXPECT_EQ(RoundTo(DType::kFloat16, 65519.99), 65504);
  EXPECT_EQ(RoundTo(DType::kFloat16, 65520), INFINITY);
  EXPECT_EQ(RoundTo(DType::kBFloat16, -1e300), -INFINITY);
  EXPECT_EQ(Encode(DType::kFloat16, -1e-300), 0x8000);
}

TEST(Codecs, IntegersSaturateAndTiesGoToEven) {
  EXPECT_EQ(RoundTo(DType::kInt8, 127.5), 127);
  EXPECT_EQ(RoundTo(DType::kInt8, -1e9), -128);
  EXPECT_EQ(RoundTo(DType::kInt8, 2.5), 2);
  EXPECT_EQ(RoundTo(DType::kInt8, -3.5), -4);
  EXPECT_EQ(RoundTo(DType::kInt32, 1e12), 2147483647);
}

}  // namespace
}  // namespace tvm_cudnn
