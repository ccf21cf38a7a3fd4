#ifndef TVM_CUDNN_PLAN_SEEDED_VALUES_H_
#define TVM_CUDNN_PLAN_SEEDED_VALUES_H_

#include <cstdint>

#include "problem/anywhere.h"
#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

/// The SplitMix64 finalizer.
TVM_CUDNN_ANYWHERE inline uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Random data as a function of position, so that the host knows a device buffer's contents without
/// reading it. Values are whole multiples of `step` up to `levels` from `middle`, then halved
/// fewer than `binades` times. They are exact in `dtype`.
struct SeededValues {
  TVM_CUDNN_ANYWHERE float operator()(int64_t index) const {
    const uint64_t bits = Scramble(seed + static_cast<uint64_t>(index) * 0x9e3779b97f4a7c15) >> 32;
    const auto level = static_cast<int64_t>(bits * (2 * levels + 1) >> 32);
    return static_cast<float>(level - levels + middle) * step /
           static_cast<float>(1 << ((bits & 0xFF) * binades >> 8));
  }

  DType dtype = DType::kFloat32;
  uint64_t seed = 0;
  int64_t levels = 0;
  float step = 1;
  int64_t middle = 0;
  int binades = 1;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_SEEDED_VALUES_H_
