#include "problem/flat_resampling.h"

namespace tvm_cudnn {

FlatResampling FlatResampling::PaddingOf(const Problem& problem) {
  const Problem p = WithRankAtLeast(problem, 3);
  FlatResampling flat{{}, p.dtype, p.n, p.c, p.layout == Layout::kChannelsLast, p.pad_mode};
  for (size_t i = 0; i < flat.axes.size(); ++i) {
    flat.axes.at(i) = {p.size[i], p.size[i] + p.pad_before[i] + p.pad_after[i], 1, 1,
                       p.pad_before[i]};
  }
  return flat;
}

FlatResampling FlatResampling::ResultOf(const Problem& problem) {
  const Problem p = WithRankAtLeast(problem, 3);
  const Dims y = Describe(p, Role::kY).dims;
  FlatResampling flat{
      {}, p.out_dtype, p.n, y[1], p.layout == Layout::kChannelsLast, PadMode::kReplicate};
  for (size_t i = 0; i < flat.axes.size(); ++i) {
    Axis& axis = flat.axes.at(i) = {p.OutputSize()[i], y[i + 2]};
    if (i > 0) axis = {axis.inputs, axis.outputs, p.pool, p.pool_stride, p.pool_pad_before};
    if (!p.shuffle.empty()) axis.shuffle = p.shuffle[i];
  }
  return flat;
}

}  // namespace tvm_cudnn
