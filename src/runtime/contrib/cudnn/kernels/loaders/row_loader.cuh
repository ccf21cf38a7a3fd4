#ifndef TVM_CUDNN_KERNELS_LOADERS_ROW_LOADER_CUH_
#define TVM_CUDNN_KERNELS_LOADERS_ROW_LOADER_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/common/pack.cuh"

namespace tvm_cudnn::kernel {

/// Loads the window of x that a thread's tile needs into registers, one row at a time. The window
/// has kInputRows x kInputColumns positions, which are kRowStep and kColumnStep apart.
template <class Config>
class RowLoader : Config {
  using Config::kColumnStep, Config::kInputColumns, Config::kRowStep;
  using typename Config::Height, typename Config::Input, typename Config::Width;
  using Bits = typename Input::Bits;

 public:
  static constexpr int kPixelStride = Config::kChannelsLast ? Config::kChannels : 1;
  using Row = Pack<Input, CeilDiv(Config::kVector, Config::kGroupFilters) *
                              Config::kGroupChannels>[kInputColumns];

  __device__ RowLoader(const Bits* plane, int top, int left)
      : corner_(Anchor(plane + (top * Width::Size() + left) * kPixelStride)),
        top_(top),
        left_(left) {}

  __device__ bool Holds(int i) const { return Height::Holds(top_ + i * kRowStep); }

  /// The row starts as zeros.
  __device__ void Load(int i, Row& row) const {
    const bool inside = Holds(i);
    const Bits* line = Anchor(corner_ + i * (kRowStep * Width::Size() * kPixelStride));
#pragma unroll
    for (int j = 0; j < kInputColumns; ++j) {
      if constexpr (Config::kPadValue != 0) row[j].Fill(Config::kPadValue & 0xFF);
      if (inside && Width::Holds(left_ + j * kColumnStep))
        row[j].Load(line + j * kColumnStep * kPixelStride);
    }
  }

 private:
  const Bits* corner_;
  int top_, left_;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_LOADERS_ROW_LOADER_CUH_
