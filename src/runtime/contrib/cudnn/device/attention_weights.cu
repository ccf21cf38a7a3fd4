#include "device/attention_weights.h"
#include "device/launch.cuh"
#include "kernels/common/any_type.cuh"
#include "problem/bits.h"

namespace tvm_cudnn {
namespace {

constexpr int kVector = 4;
constexpr int64_t kLongRow = 2048;

using Scores = Packet<float, kVector>;

// A row that is masked so far has no largest score to subtract.
__device__ float Shift(float largest) { return largest == -INFINITY ? 0 : largest; }

// `kRowThreads` threads share a row.
template <int kRowThreads>
__global__ void Weigh(int64_t threads, const __grid_constant__ AttentionWeights block,
                      const float* __restrict__ scores, void* __restrict__ weights) {
  ForEachIndex(threads, [&](int64_t thread) {
    const int64_t line = thread / kRowThreads;
    const int64_t row = line % block.rows;
    const Matrices& bias = block.bias_layout;
    const int64_t bias_start = line / block.rows * bias.batch_strides[0] + row * bias.row_stride;
    const int64_t visible = block.causal ? min(block.keys, block.first_row + row + 1) : block.keys;
    const auto read = [&](int64_t first) {
      Scores part = *reinterpret_cast<const Scores*>(scores + line * block.pitch + first);
#pragma unroll
      for (int i = 0; i < kVector; ++i) {
        if (first + i >= visible) {
          part.items[i] = -INFINITY;
        } else if (block.bias != nullptr) {
          const int64_t offset = bias_start + (first + i) * bias.column_stride;
          part.items[i] += kernel::LoadValue<float>({bias.dtype}, block.bias, offset);
        }
      }
      return part;
    };

    float own_largest = -INFINITY;
    float total = 0;
    int64_t first = thread % kRowThreads * kVector;
    for (; first < block.keys; first += kRowThreads * kVector) {
      const Scores part = read(first);
      const float before = own_largest;
      for (const float score : part.items) own_largest = fmaxf(own_largest, score);
      total *= __expf(before - Shift(own_largest));
      for (const float score : part.items) total += __expf(score - Shift(own_largest));
    }
    const float shift =
        Shift(Reduce<kRowThreads>(own_largest, [](float a, float b) { return fmaxf(a, b); }));
    total = Reduce<kRowThreads>(total * __expf(own_largest - shift),
                                [](float a, float b) { return a + b; });
    const float factor = AttentionWeights::kTotal / total;
    // Backwards, since the end of the row is the likeliest part to be in a cache.
    while ((first -= kRowThreads * kVector) >= 0) {
      Scores part = read(first);
      for (float& score : part.items) score = __expf(score - shift) * factor;
      StoreAt(weights, line * block.pitch + first,
              Round(kernel::AnyFloat{block.dtype}, part.items));
    }
  });
}

}  // namespace

void LaunchAttentionWeights(const AttentionWeights& block, const float* scores, void* weights,
                            cudaStream_t stream) {
  const int64_t lines = block.count * block.rows;
  if (block.keys < kLongRow) {
    LaunchOver(lines * 32, stream, Weigh<32>, block, scores, weights);
  } else {
    LaunchOver(lines * kBlockThreads, stream, Weigh<kBlockThreads>, block, scores, weights);
  }
}

}  // namespace tvm_cudnn
