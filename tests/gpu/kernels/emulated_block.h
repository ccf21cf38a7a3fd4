// Runs a launch on the CPU, one block at a time. The threads of a block are coroutines.
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __constant__ [[gnu::visibility("default")]]
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__

#include "emulated_launch.h"

namespace tvm_cudnn::kernel {

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

constexpr unsigned kMostThreads = 1024;
constexpr unsigned kSharedBase = 16;

static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static const EmulatedLaunch* launch;
static const char* fault;
static bool has_moved, has_synced[kMostThreads];
static ucontext_t scheduler, threads[kMostThreads];
alignas(1024) static unsigned char shared_memory[256 * 1024];

template <typename Condition>
void WaitUntil(const Condition& condition) {
  while (!condition()) swapcontext(&threads[threadIdx.x], &scheduler);
  has_moved = true;
}

static void Meet(unsigned& arrivals, unsigned count) {
  const unsigned turn = arrivals++ / count;
  WaitUntil([&] { return arrivals / count > turn; });
}

static unsigned block_arrivals, warp_arrivals[kMostThreads / 32], warp_meetings[kMostThreads / 32];

static void __syncthreads() { Meet(block_arrivals, launch->threads); }

/// Gives each lane the values of its whole warp.
template <typename T>
const T* Gather(const T& own) {
  static T values[2][kMostThreads];  // A lane may give its next before another has read this one.
  unsigned& arrivals = warp_arrivals[threadIdx.x / 32];
  T* const row = values[arrivals / 32 % 2];
  row[threadIdx.x] = own;
  Meet(arrivals, 32);
  return row + threadIdx.x / 32 * 32;
}

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return Gather(value)[lane];
}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int bits) {
  return Gather(value)[threadIdx.x % 32 ^ bits];
}

static void __syncwarp() { Meet(warp_meetings[threadIdx.x / 32], 32); }

/// Gives what went wrong, or null.
extern "C" [[gnu::visibility("default")]] const char* Emulate(
    const EmulatedLaunch* given, void (*entry)(const EmulatedLaunch&)) {
  static char stacks[kMostThreads][1 << 17];
  static void (*body)(const EmulatedLaunch&);
  static bool has_ended[kMostThreads];
  launch = given;
  body = entry;
  gridDim.x = launch->blocks;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x && !fault; ++blockIdx.x) {
    block_arrivals = 0;
    memset(shared_memory, 0xFF, kSharedBase + launch->shared_bytes + 1024);
    for (unsigned i = 0; i < launch->threads; ++i) {
      has_ended[i] = has_synced[i] = false;
      getcontext(&threads[i]);
      threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
      threads[i].uc_link = &scheduler;
      makecontext(
          &threads[i], [] { body(*launch), has_moved = has_ended[threadIdx.x] = true; }, 0);
    }
    do {
      has_moved = false;
      for (threadIdx.x = 0; threadIdx.x < launch->threads; ++threadIdx.x) {
        if (!has_ended[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
      }
    } while (has_moved);
    if (memchr(has_ended, false, launch->threads)) fault = "a thread waits for ever";
    const unsigned char* beyond = shared_memory + kSharedBase + launch->shared_bytes;
    if (*beyond != 0xFF || memcmp(beyond, beyond + 1, 1023) != 0)
      fault = "it writes past its shared memory";
  }
  return fault;
}

}  // namespace tvm_cudnn::kernel
