#ifndef TVM_CUDNN_PROBLEM_FLAT_CONVOLUTION_H_
#define TVM_CUDNN_PROBLEM_FLAT_CONVOLUTION_H_

#include "problem/anywhere.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

/// The sums of a problem with plain operands, in a form that a kernel can take by value.
class FlatConvolution {
 public:
  explicit FlatConvolution(const Problem& problem);

  /// Calls `body(offset in the first input, offset in the second)` for each product in the sum at
  /// `offset` in the output. A filter's gradient has long sums, so one may be split into `shares`.
  template <Pass kPass, typename Body>
  TVM_CUDNN_ANYWHERE void ForEachProduct(int64_t offset, const Body& body, int share = 0,
                                         int shares = 1) const {
    if constexpr (kPass == Pass::kBackwardFilter) {
      ForEachWindow(w_.IndexAt(offset), share, shares, body);
    } else {
      ForEachTap<kPass == Pass::kForward>(offset, body);
    }
  }

  /// The same for a pass that takes an epilogue, and is known only at run time.
  template <typename Body>
  TVM_CUDNN_ANYWHERE void ForEachProductBeforeEpilogue(int64_t offset, const Body& body) const {
    if (pass == Pass::kForward) return ForEachProduct<Pass::kForward>(offset, body);
    ForEachProduct<Pass::kBackwardData>(offset, body);
  }

  /// Calls `body(offset in w)` for the whole filter of the forward output at `offset`.
  template <typename Body>
  TVM_CUDNN_ANYWHERE void ForEachWeight(int64_t offset, const Body& body) const {
    const int64_t length = w_.extents.channel * w_.extents.pixel;
    for (int64_t i = 0; i < length; ++i) body(y_.IndexAt(offset).channel * length + i);
  }

  Pass pass;
  std::array<Role, 2> inputs;

 private:
  using Position = std::array<int64_t, 3>;

  struct Index {
    int64_t outer;
    int64_t channel;
    int64_t pixel;
  };

  struct Tensor {
    Tensor(const Problem& problem, Role role);

    TVM_CUDNN_ANYWHERE Index IndexAt(int64_t offset) const {
      return {offset / strides.outer, offset / strides.channel % extents.channel,
              offset / strides.pixel % extents.pixel};
    }

    TVM_CUDNN_ANYWHERE int64_t Offset(int64_t outer, int64_t channel, int64_t pixel) const {
      return outer * strides.outer + channel * strides.channel + pixel * strides.pixel;
    }

    TVM_CUDNN_ANYWHERE Position PositionOf(int64_t pixel) const {
      return {pixel / size[2] / size[1], pixel / size[2] % size[1], pixel % size[2]};
    }

    TVM_CUDNN_ANYWHERE int64_t PixelAt(int64_t depth, int64_t row, int64_t column) const {
      return (depth * size[1] + row) * size[2] + column;
    }

    Index extents{};
    Index strides{};
    Position size{};
  };

  /// What a tap joins to a position of y in x, or to a position of x in y. Negative if nothing.
  template <bool kFromY>
  TVM_CUDNN_ANYWHERE int Across(int axis, int64_t position, int64_t tap) const {
    const int shift = static_cast<int>(tap) * dilation_[axis] - pad_[axis];
    if constexpr (kFromY) {
      const int at = static_cast<int>(position) * stride_[axis] + shift;
      return at < x_.size[axis] ? at : -1;
    } else {
      const int at = static_cast<int>(position) - shift;
      const bool hit = at % stride_[axis] == 0 && at / stride_[axis] < y_.size[axis];
      return hit ? at / stride_[axis] : -1;
    }
  }

  TVM_CUDNN_ANYWHERE int64_t Flipped(int64_t tap) const {
    return flip_ ? w_.extents.pixel - 1 - tap : tap;
  }

  template <bool kForward, typename Body>
  TVM_CUDNN_ANYWHERE void ForEachTap(int64_t offset, const Body& body) const {
    const Tensor& output = kForward ? y_ : x_;
    const Tensor& input = kForward ? x_ : y_;
    const Index index = output.IndexAt(offset);
    const Position at = output.PositionOf(index.pixel);
    const int64_t count = kForward ? w_.extents.channel : group_filters_;
    const int64_t first = index.channel / (kForward ? group_filters_ : w_.extents.channel) * count;
    const int64_t weights = kForward ? w_.Offset(index.channel, 0, 0)
                                     : w_.Offset(first, index.channel % w_.extents.channel, 0);
    const int64_t weight_step = kForward ? w_.strides.channel : w_.strides.outer;
    for (int t = 0; t < w_.size[0]; ++t) {
      const int depth = Across<kForward>(0, at[0], t);
      for (int r = 0; depth >= 0 && r < w_.size[1]; ++r) {
        const int row = Across<kForward>(1, at[1], r);
        for (int s = 0; row >= 0 && s < w_.size[2]; ++s) {
          const int column = Across<kForward>(2, at[2], s);
          if (column < 0) continue;
          const int64_t from = input.Offset(index.outer, first, input.PixelAt(depth, row, column));
          const int64_t tap = weights + Flipped(w_.PixelAt(t, r, s)) * w_.strides.pixel;
          for (int64_t i = 0; i < count; ++i) {
            body(from + i * input.strides.channel, tap + i * weight_step);
          }
        }
      }
    }
  }

  template <typename Body>
  TVM_CUDNN_ANYWHERE void ForEachWindow(const Index& weight, int share, int shares,
                                        const Body& body) const {
    const Position tap = w_.PositionOf(Flipped(weight.pixel));
    const int64_t channel = weight.outer / group_filters_ * w_.extents.channel + weight.channel;
    for (int64_t i = share; i < y_.extents.outer * y_.extents.pixel; i += shares) {
      const int64_t image = i / y_.extents.pixel;
      const int64_t pixel = i % y_.extents.pixel;
      const Position at = y_.PositionOf(pixel);
      const int depth = Across<true>(0, at[0], tap[0]);
      const int row = Across<true>(1, at[1], tap[1]);
      const int column = Across<true>(2, at[2], tap[2]);
      if (depth < 0 || row < 0 || column < 0) continue;
      body(y_.Offset(image, weight.outer, pixel),
           x_.Offset(image, channel, x_.PixelAt(depth, row, column)));
    }
  }

  Tensor x_;
  Tensor w_;
  Tensor y_;
  std::array<int, 3> stride_{};
  std::array<int, 3> dilation_{};
  std::array<int, 3> pad_{};
  int64_t group_filters_;
  bool flip_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_FLAT_CONVOLUTION_H_
