#ifndef TVM_CUDNN_KERNELS_EPILOGUE_POOL_STORE_CUH_
#define TVM_CUDNN_KERNELS_EPILOGUE_POOL_STORE_CUH_

#include "kernels/common/axis.cuh"
#include "kernels/epilogue/fixed.cuh"
#include "problem/padding.h"

namespace tvm_cudnn::kernel {

/// A tile of kRows x kColumns results in shared memory, from which a block stores the maxima of the
/// windows that lie whole in it. It has kSets sets of 32 channels.
template <class Config>
struct PoolStore : Config {
  using Config::kColumns, Config::kPool, Config::kPoolStride, Config::kRows, Config::kSets,
      Config::kStoredColumns, Config::kStoredRows;
  using Vector = Pack<decltype(Config::Epilogue::output_type()), 8>;

  static constexpr int kWindowsDown = (kRows - kPool) / kPoolStride + 1;
  static constexpr int kWindowsAcross = (kColumns - kPool) / kPoolStride + 1;

  /// One more pixel puts two sets in different banks.
  __device__ static unsigned Offset(int set, int pixel, int octet) {
    return ((set * (kRows * kColumns + 1) + pixel) * 4 + octet) * Vector::kBytes;
  }

  /// The tile's first result is at `top` and `left`, and may be in the pool's padding.
  __device__ static void Run(const Addresses& operands, unsigned results, long long plane, int top,
                             int left, int first_set) {
    constexpr int kItems = kWindowsDown * kWindowsAcross * kSets * 4;
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < kItems; item += Config::kThreads) {
      unsigned rest = item;
      const int octet = Digit(rest, 4), set = Digit(rest, kSets);
      const int across = left + Digit(rest, kWindowsAcross) * kPoolStride;
      const int down = top + rest * kPoolStride;
      const int row = unsigned(down + Config::kPoolPad) / kPoolStride;
      const int column = unsigned(across + Config::kPoolPad) / kPoolStride;
      const int channel = (first_set + set) * 32 + octet * 8;
      if (row >= kStoredRows || column >= kStoredColumns || channel >= Config::kFilters) continue;
      Vector largest;
#pragma unroll
      for (int tap = 0; tap < kPool * kPool; ++tap) {
        // A window holds the edge if it holds padding, so the edge may stand for that.
        constexpr PadMode kEdge = PadMode::kReplicate;
        const int pixel =
            (Repeated(kEdge, down + tap / kPool, Config::Height::kOutputs) - top) * kColumns +
            Repeated(kEdge, across + tap % kPool, Config::Width::kOutputs) - left;
        const Vector own = Vector::InShared(results + Offset(set, pixel, octet));
#pragma unroll
        for (int i = 0; i < Vector::kWords; ++i) {
          largest.words[i] =
              tap == 0 ? own.words[i]
                       : Larger(Config::Epilogue::output_type(), largest.words[i], own.words[i]);
        }
      }
      const long long place = (plane * kStoredRows + row) * kStoredColumns + column;
      const SliceOffset at{place * Config::kFilters + channel, static_cast<unsigned>(place)};
      StoreAt(operands[Role::kY], OffsetIn(operands, Role::kY, at), largest);
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_EPILOGUE_POOL_STORE_CUH_
