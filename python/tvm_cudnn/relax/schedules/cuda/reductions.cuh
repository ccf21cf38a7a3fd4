// Running totals, and how the threads of a block combine theirs. The order is fixed.

namespace tvm_cudnn {

enum Combine { Sum, Product, Max, Min };

template <Combine kCombine, class T>
struct Total {
  T value;

  __device__ void merge(Total other) {
    if (kCombine == Sum) value = value + other.value;
    if (kCombine == Product) value = value * other.value;
    if (kCombine == Max) value = larger(value, other.value);
    if (kCombine == Min) value = smaller(value, other.value);
  }

  template <int kCount>
  __device__ void add(const bool (&is_valid)[kCount], const T (&terms)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      Total next = *this;
      next.merge({terms[i]});
      value = is_valid[i] ? next.value : value;
    }
  }
};

// A count, a mean, and the sum of squared deviations from it: a variance in one stable pass.
struct Moments {
  float count, mean, squares;

  __device__ void merge(Moments other) {
    const float share = __fdividef(other.count, larger(count + other.count, 1.0F));
    const float distance = other.mean - mean;
    squares += other.squares + distance * share * (distance * count);
    mean += distance * share;
    count += other.count;
  }

  // Measured from the first of a few terms, their squares cannot cancel by much.
  template <int kCount>
  __device__ void add(const bool (&is_valid)[kCount], const float (&terms)[kCount]) {
    float number = 0, sum = 0, sum_of_squares = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float distance = is_valid[i] ? terms[i] - terms[0] : 0.0F;
      number += is_valid[i] ? 1.0F : 0.0F;
      sum += distance;
      sum_of_squares += distance * distance;
    }
    const float shift = __fdividef(sum, larger(number, 1.0F));
    merge({number, terms[0] + shift, sum_of_squares - sum * shift});
  }

  template <int kCount>
  __device__ void add(const bool (&is_valid)[kCount], const float (&counts)[kCount],
                      const float (&means)[kCount], const float (&sums_of_squares)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      merge({is_valid[i] ? counts[i] : 0.0F, means[i], is_valid[i] ? sums_of_squares[i] : 0.0F});
    }
  }
};

constexpr int kWarp = 32;
constexpr int kSharedBytes = 12288;

__device__ __forceinline__ void* shared_memory() {
  __shared__ Words<16> words[kSharedBytes / 16];
  return words;
}

__device__ constexpr int bit_count(int bits) {
  return bits == 0 ? 0 : bits % 2 + bit_count(bits / 2);
}

// The bits of this thread's index that kMask selects, side by side.
template <int kMask>
__device__ __forceinline__ int thread_bits() {
  int result = 0;
#pragma unroll
  for (int bit = 9; bit >= 0; --bit) {
    if (kMask >> bit & 1) result = result << 1 | (threadIdx.x >> bit & 1);
  }
  return result;
}

template <class T>
__device__ __forceinline__ T shuffled(T value, int bit) {
  Array<unsigned, (sizeof(T) + 3) / 4> words = {};
  memcpy(&words, &value, sizeof value);
#pragma unroll
  for (unsigned& word : words.items) word = __shfl_xor_sync(0xFFFFFFFF, word, bit);
  return bit_cast<T>(words);
}

// Gives each thread the totals of its cohort: the threads whose indices differ only in kCohort's
// bits.
template <int kThreads, int kCohort, class T, int kCount>
__device__ __forceinline__ void all_reduce(Array<T, kCount>& totals) {
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    if (!(kCohort & bit)) continue;
#pragma unroll
    for (T& total : totals.items) total.merge(shuffled(total, bit));
  }
  constexpr int kWarps = 1 << bit_count(kCohort / kWarp);
  if (kWarps == 1) return;
  constexpr int kCohorts = kThreads >> bit_count(kCohort);
  constexpr int kFitting = kSharedBytes / (kWarps * kCohorts * sizeof(T));
  constexpr int kBatch = kFitting < kCount ? kFitting : kCount;
  auto* table = static_cast<T(*)[kBatch * kCohorts]>(shared_memory());
  const int warp = thread_bits<kCohort / kWarp * kWarp>();
  const int cohort = thread_bits<(kThreads - 1) & ~kCohort>();
#pragma unroll
  for (int first = 0; first < kCount; first += kBatch) {
    const int count = smaller(kBatch, kCount - first);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (threadIdx.x % kWarp & kCohort) continue;
      table[warp][i * kCohorts + cohort] = totals[first + i];
    }
    __syncthreads();
    for (int column = threadIdx.x; column < count * kCohorts; column += kThreads) {
      T total = table[0][column];
#pragma unroll
      for (int other = 1; other < kWarps; ++other) total.merge(table[other][column]);
      table[0][column] = total;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; ++i) totals[first + i] = table[0][i * kCohorts + cohort];
    __syncthreads();
  }
}

}  // namespace tvm_cudnn
