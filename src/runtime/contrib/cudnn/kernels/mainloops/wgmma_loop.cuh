#ifndef TVM_CUDNN_KERNELS_MAINLOOPS_WGMMA_LOOP_CUH_
#define TVM_CUDNN_KERNELS_MAINLOOPS_WGMMA_LOOP_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/ptx/mbarrier.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace tvm_cudnn::kernel {

/// A warpgroup's sums of 64 pixels by kTileFilters filters. The loader has the pipelines `pixels`
/// and `weights`, whose rows are 128 bytes, and `RowOf(down, across)`.
template <class Config>
class WgmmaLoop : Config {
 public:
  template <class Loader>
  __device__ void Run(Loader& loader, int warpgroup) {
#pragma unroll 1
    for (int chunk = 0; chunk < kBytes / 128; ++chunk) Multiply<128>(loader, warpgroup);
    if constexpr (kBytes % 128 != 0) Multiply<kBytes % 128>(loader, warpgroup);
    WgmmaWait<0>();
    Release(0, 0);
  }

  /// Of this lane's upper or lower row, the `i`th of its eight sums in the 32 columns from
  /// `column`.
  __device__ auto Sum(int half, int column, int i) { return AfterWait(Start(half, column, i)); }

  /// The same before `Run`. It is zero unless set.
  __device__ auto& Start(int half, int column, int i) {
    return sums_[column / kPartFilters][column % kPartFilters / 2 + i / 2 * 4 + half * 2 + i % 2];
  }

 private:
  using Config::kGroupChannels, Config::kSharedTaps, Config::kTileFilters, Config::kWeightsStay;
  using typename Config::Height, typename Config::Width;

  static constexpr int kBytes = kGroupChannels * sizeof(typename Config::Input::Bits);
  static constexpr int kParts = CeilDiv(kTileFilters, 128);
  static constexpr int kPartFilters = kTileFilters / kParts;

  /// Frees the stages of the step before, whose products are done, and notes this step's.
  __device__ void Release(unsigned pixels, unsigned weights) {
    if (threadIdx.x % 32 == 0 && held_pixels_ != 0) MbarrierArrive(held_pixels_);
    if (threadIdx.x % 32 == 0 && held_weights_ != 0) MbarrierArrive(held_weights_);
    held_pixels_ = pixels;
    held_weights_ = weights;
  }

  // The instructions between two taps can set the pace, so there are few of them.
  template <int kChunkBytes, class Loader>
  __device__ void Multiply(Loader& loader, int warpgroup) {
    auto& pixels = loader.pixels;
    if constexpr (kSharedTaps) pixels.ConsumerWait();
#pragma unroll 1
    for (int down = 0; down < Height::kTaps; ++down) {
#pragma unroll(Width::kTaps <= 3 ? Width::kTaps : 1)
      for (int across = 0; across < Width::kTaps; ++across) {
        if constexpr (!kSharedTaps) pixels.ConsumerWait();
        const bool last_use =
            !kSharedTaps || (down == Height::kTaps - 1 && across == Width::kTaps - 1);
        MultiplyTap<kChunkBytes>(
            pixels.buffer() + (warpgroup * 64 + Loader::RowOf(down, across)) * 128,
            last_use ? pixels.empty() : 0, loader.weights);
        if constexpr (!kSharedTaps) pixels.Advance();
      }
    }
    if constexpr (kSharedTaps) pixels.Advance();
  }

  template <int kChunkBytes, class Weights>
  __device__ void MultiplyTap(unsigned pixels, unsigned pixels_done, Weights& weights) {
    const auto a = MatrixDescriptor(pixels);
    const auto b = MatrixDescriptor(weights.buffer());
    weights.ConsumerWait(kWeightsStay);
    WgmmaFence();
#pragma unroll
    for (int step = 0; step < kChunkBytes / 32; ++step) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        Wgmma(typename Config::Input(), sums_[part], a + step * 32 / 16,
              b + (part * kPartFilters * 128 + step * 32) / 16);
      }
    }
    WgmmaCommit();
    WgmmaWait<1>();
    Release(pixels_done, kWeightsStay ? 0 : weights.empty());
    weights.Advance();
  }

  typename Config::Input::Sum sums_[kParts][kPartFilters / 2] = {};
  unsigned held_pixels_ = 0, held_weights_ = 0;
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_MAINLOOPS_WGMMA_LOOP_CUH_
