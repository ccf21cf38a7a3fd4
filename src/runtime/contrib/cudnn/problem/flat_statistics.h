#ifndef TVM_CUDNN_PROBLEM_FLAT_STATISTICS_H_
#define TVM_CUDNN_PROBLEM_FLAT_STATISTICS_H_

#include "problem/anywhere.h"
#include "problem/tensor.h"

namespace tvm_cudnn {

/// All that a pass of its own needs for the statistics of a plain result, or of a slice.
struct FlatStatistics {
  explicit FlatStatistics(const Problem& problem)
      : FlatStatistics(Describe(problem, OutputOf(problem)), Describe(problem, Role::kStatistics),
                       problem.layout) {}

  /// Where a mean lies. Its variance, if there are two `rows`, is `variance_offset()` further.
  TVM_CUDNN_ANYWHERE int64_t MeanOffset(int64_t sample, int64_t channel) const {
    return sample * channels * rows + (channels_last ? channel : channel * rows);
  }
  TVM_CUDNN_ANYWHERE int64_t variance_offset() const { return channels_last ? channels : 1; }

  /// Room for the partial results of about kBlocks blocks, each with up to 64 channels.
  static constexpr int64_t kBlocks = 1024;
  static constexpr int64_t kWorkspaceBytes = kBlocks * 64 * 3 * sizeof(float);

  DType dtype, out_dtype;
  int64_t samples, channels, pixels, rows;
  bool channels_last;

 private:
  FlatStatistics(const TensorDesc& y, const TensorDesc& statistics, Layout layout)
      : dtype(y.dtype),
        out_dtype(statistics.dtype),
        samples(y.dims[0]),
        channels(y.dims[1]),
        pixels(Product({y.dims.begin() + 2, y.dims.end()})),
        rows(statistics.dims[2]),
        channels_last(layout == Layout::kChannelsLast) {}
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_FLAT_STATISTICS_H_
