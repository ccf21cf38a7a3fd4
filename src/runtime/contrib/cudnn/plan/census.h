#ifndef TVM_CUDNN_PLAN_CENSUS_H_
#define TVM_CUDNN_PLAN_CENSUS_H_

#include <cstdint>
#include <type_traits>
#include <vector>

#include "problem/anywhere.h"

namespace tvm_cudnn {

/// What an element adds to the census of an array. In floating point that is 1, unless it is NaN.
/// Integers have no NaN, so theirs is a sum, which changes with the poison by the number of
/// elements that still hold it.
template <typename Bits>
TVM_CUDNN_ANYWHERE int64_t CensusOf(Bits bits, uint64_t largest_bits) {
  constexpr Bits kMagnitude = static_cast<Bits>(~Bits{0}) >> 1;
  if (largest_bits == 0) return static_cast<std::make_signed_t<Bits>>(bits);
  return (bits & kMagnitude) <= largest_bits ? 1 : 0;
}

struct Survey {
  int64_t census = 0;
  std::vector<double> samples;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PLAN_CENSUS_H_
