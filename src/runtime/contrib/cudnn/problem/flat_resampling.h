#ifndef TVM_CUDNN_PROBLEM_FLAT_RESAMPLING_H_
#define TVM_CUDNN_PROBLEM_FLAT_RESAMPLING_H_

#include "problem/padding.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

/// All that a pass of its own needs to pad x, or to pool or shuffle y. Both sides are plain, or
/// slices.
struct FlatResampling {
  struct Axis {
    int64_t inputs, outputs;
    int64_t window = 1, stride = 1, pad = 0, shuffle = 1;
  };

  static FlatResampling PaddingOf(const Problem& problem);
  static FlatResampling ResultOf(const Problem& problem);

  /// Calls `body(offset)` for each input of which the output at `offset` is the largest. Gives
  /// that output's own offset, with the gaps.
  template <typename Index, typename Body>
  TVM_CUDNN_ANYWHERE Index ForEachInput(Index offset, const Body& body) const {
    const auto narrow = [](int64_t value) { return static_cast<Index>(value); };
    Index rest = offset;
    const auto digit = [&](int64_t radix) {
      const Index own = radix == 1 ? 0 : rest % narrow(radix);
      if (radix != 1) rest /= narrow(radix);
      return own;
    };
    Index channel = channels_last ? digit(channels) : 0;
    const Index place = offset + rest * narrow(output_gap);
    std::array<Index, 3> first{};
    Index phases = narrow(channels);
    for (int i = 2; i >= 0; --i) {
      Index at = digit(axes[i].outputs);
      if (const Index factor = narrow(axes[i].shuffle); factor > 1) {
        channel += at % factor * phases;
        phases *= factor;
        at /= factor;
      }
      first[i] = at * narrow(axes[i].stride) - narrow(axes[i].pad);
    }
    if (!channels_last) channel += digit(channels);
    // A pool's window holds part of the input, so its padding may repeat the edge.
    const auto within = [&](Index outer, int i, Index tap) {
      const Index size = narrow(axes[i].inputs);
      return outer * size + Repeated(mode, first[i] + tap, size);
    };
    const Index slice = within(channels_last ? rest : rest * phases + channel, 0, 0);
    for (Index row = 0; row < narrow(axes[1].window); ++row) {
      for (Index column = 0; column < narrow(axes[2].window); ++column) {
        const Index pixel = within(within(slice, 1, row), 2, column);
        body(channels_last ? pixel * (phases + narrow(input_gap)) + channel : pixel);
      }
    }
    return place;
  }

  std::array<Axis, 3> axes;
  DType dtype;
  int64_t samples, channels;  // Of the output.
  bool channels_last;
  PadMode mode;
  int64_t input_gap = 0, output_gap = 0;

  int64_t outputs() const {
    return samples * channels * axes[0].outputs * axes[1].outputs * axes[2].outputs;
  }
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_FLAT_RESAMPLING_H_
