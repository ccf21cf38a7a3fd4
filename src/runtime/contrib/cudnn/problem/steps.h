#ifndef TVM_CUDNN_PROBLEM_STEPS_H_
#define TVM_CUDNN_PROBLEM_STEPS_H_

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

#include "problem/anywhere.h"
#include "tvm_cudnn/role.h"
#include "tvm_cudnn/step_kind.h"

namespace tvm_cudnn {

struct StepInfo {
  /// A rectifier rounds no more than a product does. A curve is approximated.
  enum Shape { kLinear, kRectifier, kCurve, kRounding };
  enum Operand { kNothing, kTensor, kNumber, kTensorOrNumber };

  const char* name;
  Shape shape;
  /// The range of inputs that reaches all of its pieces.
  float reach = 1;
  Operand operand = kNothing;
  Role role = Role::kY;  // Of the tensor.
  double number = 0;     // The default.
};

namespace step_math {

// In float32, full precision would cost a kernel more than many sums do.
TVM_CUDNN_ANYWHERE inline double Exp(double v) { return exp(v); }
TVM_CUDNN_ANYWHERE inline double Divide(double a, double b) { return a / b; }
TVM_CUDNN_ANYWHERE inline double Round(double v) { return rint(v); }

// A plain min or max would drop a NaN.
template <typename Real>
TVM_CUDNN_ANYWHERE Real AtLeast(Real v, Real least) {
  return v < least ? least : v;
}
template <typename Real>
TVM_CUDNN_ANYWHERE Real AtMost(Real v, Real most) {
  return v > most ? most : v;
}

TVM_CUDNN_ANYWHERE inline double Gelu(double v) { return v / 2 * erfc(v * -0.7071067811865476); }

#if __CUDA_ARCH__ >= 800
__device__ inline float AtLeast(float v, float least) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(v) : "f"(least));
  return v;
}
__device__ inline float AtMost(float v, float most) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(v) : "f"(most));
  return v;
}
#endif

#ifdef __CUDA_ARCH__
__device__ inline float Exp2(float v) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(v));
  return v;
}
__device__ inline float Exp(float v) { return Exp2(v * 1.44269504F); }
__device__ inline float Divide(float a, float b) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
}
__device__ inline float Round(float v) { return v + 0x1.8p23F - 0x1.8p23F; }  // Below 2^22.

// The polynomial is a minimax fit of log2 of the normal distribution's tail. It leaves GELU within
// 1e-7, in a third of erfc's instructions.
__device__ inline float Gelu(float v) {
  const float a = fminf(fabsf(v), 30);
  float tail = (-1.12767816e-6F * a + 1.87280984e-5F) * a - 8.67741328e-5F;
  tail = ((tail * a - 3.81343067e-4F) * a + 7.39055686e-3F) * a - 5.27303666e-2F;
  tail = ((tail * a - 0.459127247F) * a - 1.1511153F) * a - 1;
  return AtLeast(v, 0.0F) - a * Exp2(tail);
}
#endif

template <typename Real>
TVM_CUDNN_ANYWHERE Real Relu6(Real v) {
  return AtMost(AtLeast(v, Real{0}), Real{6});
}

}  // namespace step_math

template <StepKind kKind>
struct FixedKind {};

/// The table of steps, for the host and for kernels. It calls `row(info, formula)`. A formula takes
/// the value so far, and the step's number or an element of its tensor. A switch would make every
/// kernel compile every row, which adds a tenth to the time.
template <typename Real, StepKind kKind, typename Row>
TVM_CUDNN_ANYWHERE TVM_CUDNN_INLINE void WithStep(FixedKind<kKind> /*kind*/, const Row& row) {
  using step_math::AtLeast, step_math::AtMost, step_math::Divide, step_math::Exp, step_math::Relu6;
  using Info = StepInfo;
  [[maybe_unused]] const auto add = [](Real v, Real term) { return v + term; };
  [[maybe_unused]] const auto leak = [](Real v, Real slope) { return v < 0 ? v * slope : v; };
  if constexpr (kKind == StepKind::kScale) {
    row({"scale", Info::kLinear, 1, Info::kTensorOrNumber, Role::kScale},
        [](Real v, Real factor) { return v * factor; });
  } else if constexpr (kKind == StepKind::kBias) {
    row({"bias", Info::kLinear, 1, Info::kTensor, Role::kBias}, add);
  } else if constexpr (kKind == StepKind::kResidual) {
    row({"residual", Info::kLinear, 1, Info::kTensor, Role::kResidual}, add);
  } else if constexpr (kKind == StepKind::kRelu) {
    row({"relu", Info::kRectifier}, [](Real v, Real) { return AtLeast(v, Real{0}); });
  } else if constexpr (kKind == StepKind::kRelu6) {
    row({"relu6", Info::kRectifier, 8}, [](Real v, Real) { return Relu6(v); });
  } else if constexpr (kKind == StepKind::kLeakyRelu) {
    row({"leaky_relu", Info::kRectifier, 1, Info::kNumber, Role::kY, 0.01}, leak);
  } else if constexpr (kKind == StepKind::kSigmoid) {
    row({"sigmoid", Info::kCurve}, [](Real v, Real) { return Divide(Real{1}, 1 + Exp(-v)); });
  } else if constexpr (kKind == StepKind::kTanh) {
    row({"tanh", Info::kCurve}, [](Real v, Real) { return tanh(v); });
  } else if constexpr (kKind == StepKind::kSilu) {
    row({"silu", Info::kCurve}, [](Real v, Real) { return Divide(v, 1 + Exp(-v)); });
  } else if constexpr (kKind == StepKind::kGelu) {
    row({"gelu", Info::kCurve}, [](Real v, Real) { return static_cast<Real>(step_math::Gelu(v)); });
  } else if constexpr (kKind == StepKind::kGeluTanh) {
    row({"gelu_tanh", Info::kCurve}, [](Real v, Real) {
      const auto slope = static_cast<Real>(0.7978845608028654);
      return v * Real{0.5} * (1 + tanh(slope * v * (1 + static_cast<Real>(0.044715) * v * v)));
    });
  } else if constexpr (kKind == StepKind::kHardswish) {
    row({"hardswish", Info::kCurve, 8},
        [](Real v, Real) { return v * Relu6(v + 3) * static_cast<Real>(1.0 / 6); });
  } else if constexpr (kKind == StepKind::kHardsigmoid) {
    row({"hardsigmoid", Info::kCurve, 8},
        [](Real v, Real) { return Relu6(v + 3) * static_cast<Real>(1.0 / 6); });
  } else if constexpr (kKind == StepKind::kElu) {
    row({"elu", Info::kCurve, 1, Info::kNumber, Role::kY, 1},
        [](Real v, Real alpha) { return v < 0 ? alpha * expm1(v) : v; });
  } else if constexpr (kKind == StepKind::kMish) {
    // tanh(log(1 + e^v)) is n / (n + 2), which is 1 long before n overflows.
    row({"mish", Info::kCurve}, [](Real v, Real) {
      const Real n = Exp(v) * (Exp(v) + 2);
      return v > 20 ? v : v * Divide(n, n + 2);
    });
  } else if constexpr (kKind == StepKind::kPrelu) {
    row({"prelu", Info::kRectifier, 1, Info::kTensor, Role::kSlope}, leak);
  } else if constexpr (kKind == StepKind::kShift) {
    row({"shift", Info::kLinear, 1, Info::kNumber}, add);
  } else if constexpr (kKind == StepKind::kRoundedSilu) {
    row({"rounded_silu", Info::kCurve, 1, Info::kNumber, Role::kY, 255}, [](Real v, Real levels) {
      const auto gate = step_math::Round(AtMost(Divide(levels, 1 + Exp(-v)), Real{255}));
      return v * (1 / levels) * static_cast<Real>(gate);
    });
  } else {
    static_assert(kKind == StepKind::kQuantize, "every kind needs a row");
    row({"quantize", Info::kRounding, 1, Info::kNumber, Role::kY, 128}, [](Real v, Real zero) {
      return static_cast<Real>(step_math::Round(AtMost(AtLeast(v, -zero), 255 - zero)));
    });
  }
}

/// It does nothing if there is no such kind.
template <typename Real, int kFirst = 0, typename Row>
TVM_CUDNN_ANYWHERE TVM_CUDNN_INLINE void WithStep(StepKind kind, const Row& row) {
  if constexpr (kFirst < kStepKindCount) {
    constexpr auto kKind = static_cast<StepKind>(kFirst);
    if (kind == kKind) return WithStep<Real>(FixedKind<kKind>(), row);
    WithStep<Real, kFirst + 1>(kind, row);
  }
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_STEPS_H_
