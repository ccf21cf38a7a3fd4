// Loads, stores and the epilogue, for kernels that NVRTC compiles. It needs no CUDA header, so
// neither does the machine that runs it.
#include "device/steps.cuh"

using tvm_cudnn::StepKind;

struct Float32 {
  using Bits = unsigned;
};
struct Float16 {
  using Bits = unsigned short;
};
struct BFloat16 {
  using Bits = unsigned short;
};

__device__ float Widen(Float32, const unsigned* words, int i) { return __uint_as_float(words[i]); }

__device__ float Widen(BFloat16, const unsigned* words, int i) {
  return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
}

__device__ float Widen(Float16, const unsigned* words, int i) {
  float low, high;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(low), "=f"(high)
      : "r"(words[i / 2]));
  return i % 2 ? high : low;
}

// A 32-bit word holds `first`, and `second` too if there is room.
__device__ unsigned Narrow(Float32, float first, float) { return __float_as_uint(first); }

__device__ unsigned Narrow(Float16, float first, float second) {
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
  return word;
}

__device__ unsigned Narrow(BFloat16, float first, float second) {
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
  return word;
}

/// An ordinary load. One through the read-only cache would promise that the data never changes
/// while the kernel runs, but the kernel before may still be writing it until AwaitEarlierKernels.
template <typename T>
__device__ T Read(const T* address) {
  __builtin_assume(__isGlobal(address));
  return *address;
}

/// Neighbouring elements, moved with the widest accesses. Their address is a multiple of their
/// size.
template <typename Type, int kCount>
struct Pack {
  using Bits = typename Type::Bits;
  static constexpr int kBytes = kCount * sizeof(Bits);
  static constexpr int kWords = (kBytes + 3) / 4;

  __device__ void Load(const Bits* from) {
    if constexpr (kBytes == 2) {
      words[0] = Read(from);
    } else if constexpr (kBytes == 4) {
      words[0] = Read(reinterpret_cast<const unsigned*>(from));
    } else if constexpr (kBytes == 8) {
      *reinterpret_cast<uint2*>(words) = Read(reinterpret_cast<const uint2*>(from));
    } else {
#pragma unroll
      for (int i = 0; i < kBytes / 16; ++i) {
        reinterpret_cast<uint4*>(words)[i] = Read(reinterpret_cast<const uint4*>(from) + i);
      }
    }
  }

  __device__ static Pack Of(const float (&values)[kCount]) {
    constexpr int kPerWord = kCount / kWords;
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      pack.words[i] = Narrow(Type(), values[i * kPerWord], values[(i + 1) * kPerWord - 1]);
    }
    return pack;
  }

  __device__ void Store(Bits* to) const {
    if constexpr (kBytes == 2) {
      *to = words[0];
    } else {
      *reinterpret_cast<Pack*>(to) = *this;
    }
  }

  __device__ float operator[](int i) const { return Widen(Type(), words, i); }

  alignas(kWords < 4 ? 4 * kWords : 16) unsigned words[kWords] = {};
};

/// As on the host: one address for each role.
enum Role { kX, kW, kScale, kBias, kResidual, kY };
struct Operands {
  template <typename Type>
  __device__ typename Type::Bits* Get(int role) const {
    return static_cast<typename Type::Bits*>(addresses[role]);
  }

  void* addresses[6];
};

template <int kKind, int kRole, typename Type>
struct TensorStep {
  __device__ static void Prefetch(const Operands& operands, long long offset) {
    if (kRole == kResidual)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(operands.Get<Type>(kRole) + offset));
  }

  template <int kCount>
  __device__ static void Apply(float (&values)[kCount], const Operands& operands, long long offset,
                               int channel) {
    Pack<Type, kCount> pack;
    pack.Load(operands.Get<Type>(kRole) + (kRole == kResidual ? offset : channel));
    float others[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) others[i] = pack[i];
    tvm_cudnn::ApplyStep(StepKind(kKind), values, others);
  }
};

template <int kKind, unsigned kNumberBits>
struct NumberStep {
  __device__ static void Prefetch(const Operands&, long long) {}

  template <int kCount>
  __device__ static void Apply(float (&values)[kCount], const Operands&, long long, int) {
    float numbers[kCount];
#pragma unroll
    for (float& number : numbers) number = __uint_as_float(kNumberBits);
    tvm_cudnn::ApplyStep(StepKind(kKind), values, numbers);
  }
};

template <typename Output, typename... Steps>
struct EpilogueOf {
  /// Starts the residual at `offset` on its way to the L2 cache.
  __device__ static void Prefetch(const Operands& operands, long long offset) {
    (Steps::Prefetch(operands, offset), ...);
  }

  /// Finishes and stores up to kRuns runs, each of kCount neighbouring channels of one pixel.
  /// `for_each(body)` calls `body(run, offset in y, channel)` for those that exist, and
  /// `sum(run, i)` gives their sums. No load may pass a store, so all the stores come last.
  template <int kRuns, int kCount, typename ForEach, typename Sum>
  __device__ static void Finish(const Operands& operands, const ForEach& for_each, const Sum& sum) {
    Pack<Output, kCount> results[kRuns];
    for_each([&](int run, long long offset, int channel) {
      float values[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = sum(run, i);
      (Steps::Apply(values, operands, offset, channel), ...);
      results[run] = Pack<Output, kCount>::Of(values);
    });
    for_each([&](int run, long long offset, int) {
      results[run].Store(operands.Get<Output>(kY) + offset);
    });
  }
};

/// One spatial axis. A problem has three, the leading ones of size 1 if its rank is lower.
template <int kSizeOfX, int kSizeOfY, int kSizeOfW, int kStep, int kGap, int kPadBefore>
struct Axis {
  static constexpr int kSize = kSizeOfX;
  static constexpr int kOutputs = kSizeOfY;
  static constexpr int kTaps = kSizeOfW;
  static constexpr int kStride = kStep;
  static constexpr int kDilation = kGap;

  /// Where the first tap of an output lies in x.
  __device__ static int Origin(int output) { return output * kStride - kPadBefore; }
  __device__ static bool Holds(int position) { return unsigned(position) < kSize; }
};

__device__ constexpr int CeilDiv(int a, int b) { return (a + b - 1) / b; }

/// Hides how an address or offset was computed. Constants added to it then become part of the load
/// or store, where the compiler would otherwise compute each address afresh.
template <typename T>
__device__ T Anchor(T value) {
  asm("" : "+l"(value));
  return value;
}

/// A kernel may start while the one before it still runs, and must call this before it touches
/// global memory. It lets the next kernel start in turn.
__device__ void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
