#ifndef TVM_CUDNN_PROBLEM_FLAT_WINDOWS_H_
#define TVM_CUDNN_PROBLEM_FLAT_WINDOWS_H_

#include <algorithm>

#include "problem/anywhere.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

/// The windows of dx that each pixel of dy gives, in a form that a kernel can take by value. They
/// lie like dy, with a filter's channels and taps in place of its channels. There is no dilation.
class FlatWindows {
 public:
  explicit FlatWindows(const Problem& problem)
      : channels_(problem.c),
        taps_(Product(problem.filter)),
        pixels_(Product(problem.size)),
        places_(Product(problem.OutputSize())),
        channels_last_(problem.layout == Layout::kChannelsLast),
        flip_(problem.flip) {
    const Problem p = WithRankAtLeast(problem, 3);
    for (size_t i = 0; i < axes_.size(); ++i) {
      axes_.at(i) = {p.size[i], p.OutputSize()[i], p.filter[i], p.stride[i], p.pad_before[i]};
    }
  }

  /// The sum of all that lies over `offset` in dx.
  TVM_CUDNN_ANYWHERE float SumAt(const float* windows, int64_t offset) const {
    const int64_t image = offset / (channels_ * pixels_);
    const int64_t channel = (channels_last_ ? offset : offset / pixels_) % channels_;
    const int64_t pixel = (channels_last_ ? offset / channels_ : offset) % pixels_;
    const Axis &deep = axes_[0], &down = axes_[1], &across = axes_[2];
    float sum = 0;
    deep.ForEachWindow(pixel / across.size / down.size, [&](int64_t slice, int64_t t) {
      down.ForEachWindow(pixel / across.size % down.size, [&](int64_t row, int64_t r) {
        across.ForEachWindow(pixel % across.size, [&](int64_t column, int64_t s) {
          const int64_t place = (slice * down.places + row) * across.places + column;
          const int64_t ahead = (t * down.taps + r) * across.taps + s;
          const int64_t tap = flip_ ? taps_ - 1 - ahead : ahead;
          sum += windows[channels_last_
                             ? ((image * places_ + place) * taps_ + tap) * channels_ + channel
                             : ((image * channels_ + channel) * taps_ + tap) * places_ + place];
        });
      });
    });
    return sum;
  }

 private:
  struct Axis {
    /// Calls `body(place, tap)` for each window over a position.
    template <typename Body>
    TVM_CUDNN_ANYWHERE void ForEachWindow(int64_t position, const Body& body) const {
      int64_t place = std::min((position + pad) / stride, places - 1);
      for (int64_t tap = position + pad - place * stride; tap < taps && place >= 0; tap += stride) {
        body(place--, tap);
      }
    }

    int64_t size, places, taps, stride, pad;
  };

  std::array<Axis, 3> axes_{};
  int64_t channels_, taps_, pixels_, places_;
  bool channels_last_, flip_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_FLAT_WINDOWS_H_
