#include "verify/statistics.h"

#include <algorithm>
#include <cmath>

#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kValuesToRead = 1 << 17;
constexpr int64_t kMostPlanes = 32;
constexpr double kSummationError = 0x1p-16;
constexpr double kSmallest = 0x1p-24;

// The census of a tensor, and its elements in one sample's channel.
Survey ReadPlane(Profiler& profiler, const TensorDesc& tensor, const GuardedBuffer& buffer,
                 int64_t sample, int64_t channel) {
  const int64_t first = tensor.Offset({sample, channel}) - tensor.span().begin;
  Dims extents = tensor.dims;
  extents[0] = extents[1] = 1;
  Dims index(extents.size(), 0);
  Dims offsets;
  do {
    offsets.push_back(first + tensor.Offset(index));
  } while (Advance(index, extents));
  return profiler.Inspect(tensor.dtype, buffer.data(), buffer.bytes() / SizeOf(tensor.dtype),
                          offsets);
}

}  // namespace

std::optional<std::string> StatisticsMismatch(Profiler& profiler, const Problem& member,
                                              const GuardedBuffer& result,
                                              const GuardedBuffer& statistics, uint64_t seed) {
  if (!statistics.GuardsAreIntact()) return "it wrote outside its statistics";
  const TensorDesc y = Describe(member, OutputOf(member));
  const TensorDesc moments = Describe(member, Role::kStatistics);
  const int64_t planes = y.dims[0] * y.dims[1];
  const int64_t pixels = y.elements() / planes;
  for (int64_t i = 0; i < std::clamp<int64_t>(kValuesToRead / pixels, 2, kMostPlanes); ++i) {
    const auto plane = i == 0 ? planes - 1 : static_cast<int64_t>(Scramble(seed + i) % planes);
    const int64_t sample = plane / y.dims[1];
    const int64_t channel = plane % y.dims[1];
    const std::vector<double> values = ReadPlane(profiler, y, result, sample, channel).samples;
    double mean = 0;
    double variance = 0;
    for (const double value : values) mean += value / static_cast<double>(pixels);
    for (const double value : values) {
      variance += std::pow(value - mean, 2) / static_cast<double>(pixels);
    }
    if (!std::isfinite(variance)) continue;  // The check of the result tells.

    const Survey seen = ReadPlane(profiler, moments, statistics, sample, channel);
    if (seen.census != moments.elements()) return "some statistics are NaN or were never written";
    const double deviation = std::sqrt(variance);
    for (size_t row = 0; row < seen.samples.size(); ++row) {
      const double expected = row == 0 ? mean : variance;
      const double spread =
          row == 0 ? std::abs(mean) + deviation : 4 * variance + std::abs(mean) * deviation / 16;
      const double tolerance = kSummationError * spread +
                               2 * UnitRoundoff(moments.dtype) * std::abs(expected) + kSmallest;
      if (std::abs(seen.samples[row] - expected) <= tolerance) continue;
      return Concat("the ", row == 0 ? "mean" : "variance", " of sample ", sample, "'s channel ",
                    channel, " is ", seen.samples[row], ", but should be ", expected, " to within ",
                    tolerance);
    }
  }
  return std::nullopt;
}

}  // namespace tvm_cudnn
