// Stands in for a GPU and for schedules/cuda/hardware.cuh, so that generated kernels run on a CPU.
// The threads of a block are coroutines, which take turns at each barrier and shuffle.
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __forceinline__ inline
#define __shared__ static

struct Extent {
  unsigned x;
};
static Extent threadIdx, blockIdx, gridDim;

struct Range {
  char* begin;
  char* end;
};
static const Range* ranges;
static int range_count;
static const char* fault;

constexpr int kMostThreads = 1024;
static ucontext_t scheduler, threads[kMostThreads];
static char stacks[kMostThreads][1 << 18];

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

static unsigned __shfl_xor_sync(unsigned, unsigned word, int bit) {
  // A thread may write its next word before its partner has read this one.
  static unsigned words[2][kMostThreads], turns[kMostThreads];
  unsigned* row = words[turns[threadIdx.x]++ % 2];
  row[threadIdx.x] = word;
  __syncthreads();
  return row[threadIdx.x ^ bit];
}

static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

// The instruction gives 0 for the largest divisors.
static float __fdividef(float a, float b) { return fabsf(b) > 0x1p126F ? a * 0 : a / b; }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
static double rsqrt(double x) { return 1 / sqrt(x); }

namespace tvm_cudnn {

static float from_float16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

static unsigned short to_float16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}

static unsigned short to_bfloat16(float value) {
  const auto bits = __builtin_bit_cast(unsigned, value);
  return isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static float square_root(float x) { return sqrtf(x); }
static float sigmoid(float x) { return 1 / (1 + expf(-x)); }
static void wait_for_the_kernel_before() {}
inline void* opaque(void* address) { return address; }

template <class Words>
Words* in_global_memory(const void* address) {
  auto* first = static_cast<char*>(const_cast<void*>(address));
  const char* problem = "an access is out of bounds";
  for (const Range* range = ranges; range < ranges + range_count; ++range) {
    if (first < range->begin || first + sizeof(Words) > range->end) continue;
    if ((first - range->begin) % sizeof(Words) == 0) return reinterpret_cast<Words*>(first);
    problem = "a vector is misaligned";
  }
  static Words elsewhere;
  fault = problem;
  return &elsewhere;
}

}  // namespace tvm_cudnn

static void run_block(void (*kernel)(), unsigned count) {
  static void (*body)();
  static bool has_ended;
  body = kernel;
  has_ended = false;
  for (unsigned i = 0; i < count; ++i) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    threads[i].uc_link = &scheduler;
    makecontext(
        &threads[i], [] { body(), has_ended = true; }, 0);
  }
  while (!has_ended) {
    for (threadIdx.x = 0; threadIdx.x < count; ++threadIdx.x) {
      swapcontext(&scheduler, &threads[threadIdx.x]);
    }
  }
}

static const long long* sizes;

// Gives what went wrong, or null.
extern "C" const char* launch(void (*kernel)(), unsigned blocks, unsigned count, bool cooperates,
                              const Range* buffers, int buffer_count, const long long* numbers) {
  ranges = buffers;
  range_count = buffer_count;
  sizes = numbers;
  fault = nullptr;
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (cooperates) run_block(kernel, count);
    for (threadIdx.x = 0; !cooperates && threadIdx.x < count; ++threadIdx.x) kernel();
  }
  return fault;
}
