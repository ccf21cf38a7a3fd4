#ifndef TVM_CUDNN_PLAN_SCRATCH_H_
#define TVM_CUDNN_PLAN_SCRATCH_H_

#include <map>
#include <memory>
#include <optional>

#include "plan/device.h"
#include "problem/chain.h"

namespace tvm_cudnn {

/// All bits set: a NaN in every floating-point type.
inline constexpr uint8_t kPoison = 0xFF;

/// Memory with guard bytes on both sides, so that a stray write is seen and harms nothing else.
class GuardedBuffer {
 public:
  /// `data()` lies `skew` bytes past a multiple of 256.
  GuardedBuffer(Profiler& profiler, int64_t bytes, int64_t skew = 0);

  char* data() const { return memory_.get() + front_; }
  int64_t bytes() const { return bytes_; }
  bool GuardsAreIntact() const;

 private:
  Profiler* profiler_;
  int64_t front_;
  int64_t bytes_;
  std::shared_ptr<char> memory_;
};

/// The largest magnitude in a floating-point first input. The other operands reach 1.
float InputAmplitude(const Problem& problem);

/// The data that Scratch puts behind an operand, indexed from its lowest address.
SeededValues ValuesOf(const Problem& whole, Operand operand, uint64_t seed);

enum class Alignment { kGenerous, kAsDeclared };

/// A problem's operands on seeded data, with its strides and aliasing. The output starts as
/// `poison`.
class Scratch {
 public:
  Scratch(Profiler& profiler, const Problem& problem, uint64_t seed, Alignment alignment,
          uint8_t poison = kPoison);

  /// Gives the operands what the plan makes of the filter, if anything.
  void Prepare(Profiler& profiler, const Plan& plan);

  const Operands& operands() const { return operands_; }
  const GuardedBuffer& buffer(Operand operand) const { return buffers_.at(operand); }
  const GuardedBuffer& output() const { return buffer(output_); }
  int64_t bytes() const;

 private:
  Operand output_;
  std::map<Operand, GuardedBuffer> buffers_;
  std::optional<GuardedBuffer> prepared_;
  Operands operands_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_SCRATCH_H_
