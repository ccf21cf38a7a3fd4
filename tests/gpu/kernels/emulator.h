// Stands in for kernels/ptx/, so that the families' kernels run on a CPU. TMA ends as early as it
// may and WGMMA as late, so that a stage that is freed too soon gives a wrong result.
#define TVM_CUDNN_KERNELS_PTX_CONVERT_CUH_
#define TVM_CUDNN_KERNELS_PTX_CP_ASYNC_CUH_
#define TVM_CUDNN_KERNELS_PTX_DEPENDENT_LAUNCH_CUH_
#define TVM_CUDNN_KERNELS_PTX_MBARRIER_CUH_
#define TVM_CUDNN_KERNELS_PTX_MEMORY_CUH_
#define TVM_CUDNN_KERNELS_PTX_MMA_CUH_
#define TVM_CUDNN_KERNELS_PTX_REGISTERS_CUH_
#define TVM_CUDNN_KERNELS_PTX_TMA_CUH_
#define TVM_CUDNN_KERNELS_PTX_WGMMA_BYTES_CUH_
#define TVM_CUDNN_KERNELS_PTX_WGMMA_CUH_

#include "emulated_block.h"
#include "kernels/ptx/types.cuh"

namespace tvm_cudnn::kernel {

static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
  return word;
}

static unsigned RoundToTf32(unsigned word) {
  return isnan(__builtin_bit_cast(float, word)) ? word : (word + 0x1000) & ~0x1FFFU;
}

static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

static float Widen(Float32, const unsigned* words, int i) { return __uint_as_float(words[i]); }
static float Widen(BFloat16, const unsigned* words, int i) {
  return __uint_as_float(words[i / 2] >> i % 2 * 16 << 16);
}
static float Widen(Float16, const unsigned* words, int i) {
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(words[i / 2] >> i % 2 * 16));
}

static unsigned Narrow(Float32, float first, float) { return __builtin_bit_cast(unsigned, first); }
static unsigned Narrow(Float16, float first, float second) {
  const _Float16 both[2] = {static_cast<_Float16>(first), static_cast<_Float16>(second)};
  return __builtin_bit_cast(unsigned, both);
}
static unsigned Narrow(BFloat16, float first, float second) {
  const auto round = [](float value) {
    const auto bits = __builtin_bit_cast(unsigned, value);
    return isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return round(first) | round(second) << 16;
}

template <typename Type, int kMost>
unsigned Narrow(Clamped<Type, kMost>, float first, float second) {
  const auto clamp = [](float v) { return v < 0 ? 0 : kMost > 0 && v > kMost ? kMost : v; };
  return Narrow(Type(), clamp(first), clamp(second));
}

template <typename Type>
unsigned Larger(Type type, unsigned a, unsigned b) {
  const auto larger = [&](int i) {
    const float first = Widen(type, &a, i), second = Widen(type, &b, i);
    return first > second || isnan(first) ? first : second;
  };
  return Narrow(type, larger(0), larger(1));
}

static float rsqrtf(float value) { return 1 / sqrtf(value); }

static int Narrow(Int32, double value) { return fmin(fmax(rint(value), INT32_MIN), INT32_MAX); }

}  // namespace tvm_cudnn::kernel

#include "kernels/ptx/bytes.cuh"

namespace tvm_cudnn::kernel {

static void SyncGridDependency() { has_synced[threadIdx.x] = true; }

template <typename T>
T Read(const T* address) {
  const auto* first = reinterpret_cast<const char*>(address);
  // A variant's later launches start only once its first has waited.
  const EmulatedLaunch::Range& workspace = launch->ranges[0];
  const bool is_settled = !launch->is_first && (first < workspace.begin || first >= workspace.end);
  if (!has_synced[threadIdx.x] && !is_settled) fault = "a load comes before SyncGridDependency";
  if (reinterpret_cast<uintptr_t>(first) % sizeof(T) != 0) fault = "a load is misaligned";
  for (const EmulatedLaunch::Range& range : launch->ranges) {
    if (!fault && first >= range.begin && first + sizeof(T) <= range.end) return *address;
  }
  if (!fault) fault = "a load is out of bounds";
  return {};
}

static void Write(uint4* address, uint4 value) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(uint4) != 0) fault = "a store is misaligned";
  if (!fault) *address = value;
}

static void PrefetchToL1(const void*) {}
static void PrefetchToL2(const void*) {}

template <int kCount>
void ShrinkRegisters() {}
template <int kCount>
void GrowRegisters() {}

template <typename T>
T Anchor(T value) {
  return value;
}

template <typename T>
T* SharedMemory() {
  return reinterpret_cast<T*>(shared_memory + kSharedBase);
}

static unsigned SharedAddress(const void* shared) {
  return static_cast<const unsigned char*>(shared) - shared_memory;
}

template <typename T>
T* SharedPointer(unsigned address) {
  return reinterpret_cast<T*>(shared_memory + address);
}

template <bool kTransposed = false>
void LdMatrix(unsigned (&words)[4], const void* row) {
  const auto* rows = Gather(static_cast<const uint16_t*>(row));
  const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i, rows += 8) {
    words[i] = kTransposed ? rows[2 * t][g] | rows[2 * t + 1][g] << 16
                           : rows[g][2 * t] | rows[g][2 * t + 1] << 16;
  }
}

template <typename Type>
void Mma(Type type, typename Type::Sum (&sums)[4], const unsigned (&a)[4], unsigned b0,
         unsigned b1) {
  constexpr int kPerWord = 4 / sizeof(typename Type::Bits);
  struct Fragments {
    typename Type::Sum a[4 * kPerWord], b[2 * kPerWord];
  } own;
  const unsigned b[2] = {b0, b1};
  for (int i = 0; i < 4 * kPerWord; ++i) own.a[i] = Widen(type, a, i);
  for (int i = 0; i < 2 * kPerWord; ++i) own.b[i] = Widen(typename Type::Weight(), b, i);
  const Fragments* warp = Gather(own);
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 8 * kPerWord; ++k) {
      const int word = k / kPerWord;
      sums[i] += warp[lane / 4 * 4 + word % 4].a[(word / 4 * 2 + i / 2) * kPerWord + k % kPerWord] *
                 warp[(lane % 4 * 2 + i % 2) * 4 + word % 4].b[word / 4 * kPerWord + k % kPerWord];
    }
  }
}

struct Mbarrier {
  static Mbarrier& At(unsigned address) {
    return *reinterpret_cast<Mbarrier*>(shared_memory + address);
  }

  void Add(int arrivals, int more_bytes) {
    has_moved = true;
    pending -= arrivals;
    bytes += more_bytes;
    if (pending != 0 || bytes != 0) return;
    pending = expected;
    phase ^= 1;
  }

  unsigned phase : 1, expected : 15, pending : 15;
  int bytes;
};

static void MbarrierInit(unsigned barrier, unsigned arrivals) {
  Mbarrier::At(barrier) = {0, arrivals, arrivals, 0};
}
static void MbarrierArrive(unsigned barrier) { Mbarrier::At(barrier).Add(1, 0); }
static void MbarrierExpectTx(unsigned barrier, int bytes) { Mbarrier::At(barrier).Add(1, bytes); }
static void MbarrierWait(unsigned barrier, unsigned parity) {
  WaitUntil([&] { return Mbarrier::At(barrier).phase != parity; });
}

template <int kBytes>
void CpAsync(unsigned target, const void* source, int source_bytes) {
  struct alignas(kBytes) Piece {
    char bytes[kBytes];
  };
  if (target % kBytes != 0) fault = "a copy's target is misaligned";
  if (!fault)
    *SharedPointer<Piece>(target) =
        source_bytes ? Read(static_cast<const Piece*>(source)) : Piece{};
}
static void CpAsyncArrive(unsigned barrier) { MbarrierArrive(barrier); }
static void CpAsyncWaitAll() {}

static void TmaLoadBytes(unsigned target, const void* source, int bytes, unsigned barrier) {
  for (int i = 0; i < bytes; i += 16)
    CpAsync<16>(target + i, static_cast<const char*>(source) + i, 16);
  Mbarrier::At(barrier).Add(0, -bytes);
}

static unsigned char* Swizzled(unsigned address, unsigned row_bytes) {
  return shared_memory + (address ^ (address >> 7 & (row_bytes / 16 - 1)) << 4);
}

using TensorMap = EmulatedLaunch::TensorMap;
static void PrefetchTensorMap(const TensorMap&) {}
static void FenceAsyncProxy() {}

/// Copies a box's row from a position, innermost axis first. Outside the tensor it is zeros.
static void CopyRow(unsigned target, const TensorMap& map, unsigned barrier,
                    const int64_t (&at)[5]) {
  const char* row = map.data;
  bool inside = true;
  for (int axis = 1; axis < map.rank; ++axis) {
    inside &= at[axis] >= 0 && at[axis] < map.dims[axis];
    row += at[axis] * map.byte_strides[axis - 1];
  }
  const int bytes = map.box[0] * map.element_bytes;
  for (int i = 0; i < bytes; i += 4) {
    const int64_t byte = at[0] * map.element_bytes + i;
    const bool exists = inside && byte < map.dims[0] * map.element_bytes;
    const unsigned word = exists ? Read(reinterpret_cast<const unsigned*>(row + byte)) : 0;
    *reinterpret_cast<unsigned*>(Swizzled(target + i, bytes)) =
        map.element_bytes == 4 ? RoundToTf32(word) : word;
  }
  Mbarrier::At(barrier).Add(0, -bytes);
}

static void TmaLoadIm2col(unsigned target, const TensorMap& map, unsigned barrier, int channel,
                          int column, int row, int image, uint16_t right, uint16_t down) {
  for (int pixel = 0; pixel < map.box[1]; ++pixel) {
    CopyRow(target + pixel * 128, map, barrier, {channel, column + right, row + down, image});
    if ((column += map.steps[0]) < map.dims[1] + map.upper[0]) continue;
    column = map.lower[0];
    if ((row += map.steps[1]) < map.dims[2] + map.upper[1]) continue;
    row = map.lower[1];
    ++image;
  }
}

static void TmaLoadBox(unsigned target, const TensorMap& map, unsigned barrier,
                       const int (&corner)[5]) {
  const int64_t bytes = map.box[0] * map.element_bytes;
  if (target % (8 * bytes) != 0) fault = "a box does not start where its swizzle does";
  for (int64_t at[5] = {corner[0], corner[1], corner[2], corner[3], corner[4]};; target += bytes) {
    CopyRow(target, map, barrier, at);
    int axis = 1;
    while ((at[axis] += map.steps[axis - 1] ? map.steps[axis - 1] : 1) >=
           corner[axis] + map.box[axis]) {
      at[axis] = corner[axis];
      if (++axis == 5) return;
    }
  }
}

constexpr unsigned kMostWgmmas = 1024;

static struct WgmmaQueue {
  struct {
    void (*run)(void* sums, uint64_t a, uint64_t b);
    void* sums;
    uint64_t a, b;
    unsigned group;
  } items[kMostWgmmas];
  unsigned issued, done, groups;
} wgmmas[kMostThreads];

static uint64_t MatrixDescriptor(unsigned address, uint64_t row = 8, uint64_t octet = 64,
                                 uint64_t plane = 1) {
  return row << 48 | octet << 32 | (row == 1 ? plane : 1) << 16 | address >> 4;
}
static uint64_t Advanced(uint64_t descriptor, unsigned units) { return descriptor + units; }

/// The first or second 16 bytes of a matrix's row.
static const unsigned* RowOf(uint64_t descriptor, unsigned row, unsigned half) {
  const uint16_t start = descriptor, plane = descriptor >> 16, octet = descriptor >> 32,
                 length = descriptor >> 48;
  const unsigned unit = start + half * plane + row / 8 * octet + row % 8 * length;
  return reinterpret_cast<unsigned*>(Swizzled(unit * 16, length * 16));
}

static void WarpgroupSync(int warpgroup) {
  static unsigned arrivals[kMostThreads / 128];
  Meet(arrivals[warpgroup], 128);
}

static void WgmmaFence() {}
static void WgmmaCommit() { ++wgmmas[threadIdx.x].groups; }

template <typename Sum>
Sum AfterWait(Sum& sum) {
  return sum;
}

template <typename Type, typename Sum, int kCount>
void Wgmma(Type, Sum (&sums)[kCount], uint64_t a, uint64_t b) {
  const auto run = [](void* sums, uint64_t a, uint64_t b) {
    const unsigned row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
    for (int i = 0; i < kCount * 2; ++i) {
      const unsigned column = i / 8 * 8 + threadIdx.x % 4 * 2 + i / 2 % 2;
      const unsigned* left = RowOf(a, row + i / 4 % 2 * 8, i % 2);
      const unsigned* right = RowOf(b, column, i % 2);
      for (int k = 0; k < 16 / sizeof(typename Type::Bits); ++k) {
        static_cast<Sum*>(sums)[i / 2] +=
            Sum(Widen(Type(), left, k) * Widen(typename Type::Weight(), right, k));
      }
    }
  };
  WgmmaQueue& queue = wgmmas[threadIdx.x];
  queue.items[queue.issued++ % kMostWgmmas] = {run, sums, a, b, queue.groups};
}

template <int kStillPending>
void WgmmaWait() {
  WgmmaQueue& queue = wgmmas[threadIdx.x];
  for (; queue.done < queue.issued; ++queue.done) {
    const auto& item = queue.items[queue.done % kMostWgmmas];
    if (item.group + kStillPending >= queue.groups) break;
    item.run(item.sums, item.a, item.b);
  }
  __syncwarp();
}

}  // namespace tvm_cudnn::kernel
