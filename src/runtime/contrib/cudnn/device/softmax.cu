#include "device/launch.cuh"
#include "device/utility_kernels.h"
#include "kernels/common/any_type.cuh"

namespace tvm_cudnn {
namespace {

constexpr int64_t kLongRow = 2048;
constexpr int64_t kManyRows = 16384;

// `kRowThreads` threads share a row. Each writes only elements that it alone reads, so y may be x.
template <typename Real, int kRowThreads>
__global__ void Normalize(int64_t threads, const __grid_constant__ Softmax softmax, const void* x,
                          void* y) {
  ForEachIndex(threads, [&](int64_t thread) {
    const std::array<int64_t, 2> start = softmax.StartOf(thread / kRowThreads);
    const auto for_each = [&](const auto& body) {
#pragma unroll 4
      for (int64_t i = thread % kRowThreads; i < softmax.along.extent; i += kRowThreads) {
        body(i, kernel::LoadValue<Real>({softmax.dtype}, x, start[0] + i * softmax.along.x));
      }
    };
    Real largest = -INFINITY;
    for_each([&](int64_t, Real value) { largest = max(largest, value); });
    largest = Reduce<kRowThreads>(largest, [](Real a, Real b) { return max(a, b); });
    Real total = 0;
    for_each([&](int64_t, Real value) { total += exp(value - largest); });
    total = Reduce<kRowThreads>(total, [](Real a, Real b) { return a + b; });
    const Real last = softmax.log ? log(total) : 1 / total;
    for_each([&](int64_t i, Real value) {
      const Real result = softmax.log ? value - largest - last : exp(value - largest) * last;
      StoreAt(y, start[1] + i * softmax.along.y,
              kernel::AnyPack<Real, 1, kernel::AnyFloat>{{softmax.dtype}, {result}});
    });
  });
}

template <typename Real>
void Launch(const Softmax& softmax, const void* x, void* y, cudaStream_t stream) {
  const Softmax::Axis& along = softmax.along;
  // Where rows lie side by side in memory, a thread for each reads them in order.
  if (along.extent < 8 || (along.x != 1 && softmax.rows >= kManyRows && along.extent < kLongRow)) {
    LaunchOver(softmax.rows, stream, Normalize<Real, 1>, softmax, x, y);
  } else if (along.extent < kLongRow) {
    LaunchOver(softmax.rows * 32, stream, Normalize<Real, 32>, softmax, x, y);
  } else {
    LaunchOver(softmax.rows * kBlockThreads, stream, Normalize<Real, kBlockThreads>, softmax, x, y);
  }
}

}  // namespace

void LaunchSoftmax(const Softmax& softmax, const void* x, void* y, cudaStream_t stream) {
  (softmax.dtype == DType::kFloat64 ? Launch<double> : Launch<float>)(softmax, x, y, stream);
}

}  // namespace tvm_cudnn
