#include "backends/reference/host_device.h"

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/reference/reference_backend.h"
#include "problem/bits.h"
#include "problem/dtype.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

double SumAgain(const FlatConvolution& convolution, const Operands& operands, int64_t offset) {
  double sum = 0;
  convolution.ForEachProductBeforeEpilogue(offset, [&](int64_t first, int64_t second) {
    sum += Load(DType::kFloat16, operands[convolution.inputs[0]], first) *
           Load(DType::kFloat16, operands[convolution.inputs[1]], second);
  });
  return sum;
}

// Finishes the channels of the pixel whose first is at `offset`.
void Normalize(const FlatEpilogue& prologue, const Sums& x, const Operands& operands,
               int64_t offset) {
  const auto count = static_cast<double>(prologue.channels);
  std::vector<double> values(prologue.channels);
  double mean = 0;
  double variance = 0;
  for (int64_t c = 0; c < prologue.channels; ++c) {
    values[c] = Load(x.dtype, x.data,
                     offset + offset / prologue.channels * x.gap + c * prologue.channel_stride);
    if (prologue.norm == Norm::kLayer) mean += values[c] / count;
  }
  for (const double value : values) variance += (value - mean) * (value - mean) / count;
  for (int64_t c = 0; c < prologue.channels; ++c) {
    FinishOnHost(prologue, operands, (values[c] - mean) / std::sqrt(variance + prologue.epsilon),
                 offset + c * prologue.channel_stride);
  }
}

}  // namespace

std::shared_ptr<char> HostProfiler::Allocate(int64_t bytes) {
  void* memory = std::aligned_alloc(AlignUp(1), AlignUp(bytes + 1));
  if (memory == nullptr) throw OutOfMemory(Concat("cannot allocate ", bytes, " bytes on the CPU"));
  return {static_cast<char*>(memory), std::free};
}

void HostProfiler::Fill(void* data, int64_t bytes, uint8_t value) {
  std::memset(data, value, bytes);
}

void HostProfiler::FillSeeded(void* data, int64_t count, const SeededValues& values) {
  InterruptPoll poll;
  for (int64_t i = 0; i < count; ++i) {
    StoreValue(values.dtype, data, i, values(i));
    poll.After();
  }
}

void HostProfiler::Read(void* host, const void* data, int64_t bytes) {
  std::memcpy(host, data, bytes);
}

Survey HostProfiler::Inspect(DType dtype, const void* data, int64_t count, const Dims& offsets) {
  Survey survey;
  WithBits(dtype, [&, largest_bits = InfoOf(dtype).largest_bits](auto zero) {
    const auto* elements = static_cast<const decltype(zero)*>(data);
    for (int64_t i = 0; i < count; ++i) survey.census += CensusOf(elements[i], largest_bits);
  });
  for (const int64_t offset : offsets) survey.samples.push_back(Load(dtype, data, offset));
  return survey;
}

std::vector<double> HostProfiler::Time(const Work& work, int repeats) {
  std::vector<double> times;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    Run(work);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
  }
  return times;
}

void HostDevice::Execute(const std::shared_ptr<const Plan>& plan, const Operands& operands,
                         Stream stream) {
  plan->Run(operands, HostProfiler().Allocate(plan->workspace_bytes()).get(), stream);
}

std::shared_ptr<char> HostDevice::Keep(int64_t bytes, const Filling& fill, Stream stream) {
  std::shared_ptr<char> memory = HostProfiler().Allocate(bytes);
  fill(memory.get(), stream);
  return memory;
}

void HostDevice::Copy(const TensorDesc& from, const void* source, const TensorDesc& to,
                      void* target, Stream /*stream*/) {
  const int64_t size = SizeOf(from.dtype);
  Dims index(from.dims.size(), 0);
  InterruptPoll poll;
  do {
    poll.After();
    std::memcpy(static_cast<char*>(target) + to.Offset(index) * size,
                static_cast<const char*>(source) + from.Offset(index) * size, size);
  } while (Advance(index, from.dims));
}

void HostDevice::Resize(const Resizing& resizing, const void* source, void* target,
                        Stream /*stream*/) {
  const auto& [dtype, from, to] = resizing;
  const int64_t size = SizeOf(dtype);
  std::memset(target, 0, to.elements() * size);
  for (int64_t row = 0; row < std::min(from.rows, to.rows); ++row) {
    std::memcpy(static_cast<char*>(target) + row * to.columns * size,
                static_cast<const char*>(source) + row * from.columns * size,
                std::min(from.columns, to.columns) * size);
  }
}

void HostDevice::ApplyEpilogue(const FlatEpilogue& epilogue, const Sums& sums,
                               const Operands& operands, Stream /*stream*/) {
  InterruptPoll poll;
  for (int64_t i = 0; i < epilogue.elements; ++i) {
    poll.After();
    if (epilogue.norm != Norm::kNone) {
      if (i / epilogue.channel_stride % epilogue.channels == 0)
        Normalize(epilogue, sums, operands, i);
      continue;
    }
    double sum = sums.windows != nullptr
                     ? sums.windows->SumAt(static_cast<const float*>(sums.data), i)
                     : Load(sums.dtype, sums.data, i + i / epilogue.channels * sums.gap);
    if (sums.origin != nullptr && std::isinf(sum)) sum = SumAgain(*sums.origin, operands, i);
    FinishOnHost(epilogue, operands, sum, i);
  }
}

void HostDevice::Summarize(const FlatStatistics& s, const void* y, int gap, void* output,
                           void* /*workspace*/, Stream /*stream*/) {
  InterruptPoll poll;
  const auto pixels = static_cast<double>(s.pixels);
  for (int64_t plane = 0; plane < s.samples * s.channels; ++plane, poll.After(s.pixels)) {
    const int64_t sample = plane / s.channels;
    const int64_t channel = plane % s.channels;
    const auto at = [&](int64_t pixel) {
      return Load(s.dtype, y,
                  s.channels_last ? (sample * s.pixels + pixel) * (s.channels + gap) + channel
                                  : plane * s.pixels + pixel);
    };
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < s.pixels; ++i) sum += at(i);
    const int64_t place = s.MeanOffset(sample, channel);
    StoreValue(s.out_dtype, output, place, sum / pixels);
    if (s.rows == 1) continue;
    for (int64_t i = 0; i < s.pixels; ++i) squares += std::pow(at(i) - sum / pixels, 2);
    StoreValue(s.out_dtype, output, place + s.variance_offset(), squares / pixels);
  }
}

void HostDevice::Resample(const FlatResampling& resampling, const void* input, void* output,
                          Stream /*stream*/) {
  InterruptPoll poll;
  for (int64_t i = 0; i < resampling.outputs(); ++i) {
    double largest = -HUGE_VAL;
    const int64_t place = resampling.ForEachInput(i, [&](int64_t offset) {
      const double value = Load(resampling.dtype, input, offset);
      if (value > largest || std::isnan(value)) largest = value;
      poll.After();
    });
    StoreValue(resampling.dtype, output, place, largest);
  }
}

void HostDevice::ApplySoftmax(const Softmax& softmax, const void* x, void* y, Stream /*stream*/) {
  const Softmax::Axis& along = softmax.along;
  InterruptPoll poll;
  for (int64_t row = 0; row < softmax.rows; ++row) {
    poll.After(along.extent);
    const std::array<int64_t, 2> start = softmax.StartOf(row);
    const auto input = [&](int64_t i) { return Load(softmax.dtype, x, start[0] + i * along.x); };
    double largest = input(0);
    for (int64_t i = 1; i < along.extent; ++i) largest = std::max(largest, input(i));
    double total = 0;
    for (int64_t i = 0; i < along.extent; ++i) total += std::exp(input(i) - largest);
    for (int64_t i = 0; i < along.extent; ++i) {
      const double shifted = input(i) - largest;
      StoreValue(softmax.dtype, y, start[1] + i * along.y,
                 softmax.log ? shifted - std::log(total) : std::exp(shifted) / total);
    }
  }
}

}  // namespace tvm_cudnn
