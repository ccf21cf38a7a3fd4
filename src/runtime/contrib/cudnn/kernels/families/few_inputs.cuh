// Few input channels, channels last. A block walks over tiles of kRows x kColumns outputs, and
// fetches the next one's patch while it multiplies. With a max pool, tiles overlap as its windows
// do.
//
//                                    kSets * 32 filters at a time
//     warp 0, kBands * 16 pixels    [            sums            ]  <- mma.sync <- patch, weights
//     warp 1, kBands * 16 pixels    [            sums            ]
#ifndef TVM_CUDNN_KERNELS_FAMILIES_FEW_INPUTS_CUH_
#define TVM_CUDNN_KERNELS_FAMILIES_FEW_INPUTS_CUH_

#include "kernels/epilogue/pool_store.cuh"
#include "kernels/loaders/patch_loader.cuh"
#include "kernels/mainloops/mma_loop.cuh"
#include "kernels/ptx/dependent_launch.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
struct FewInputs : Config {
  using Config::kBands, Config::kColumns, Config::kFilters, Config::kRows, Config::kSets;
  using typename Config::Depth, typename Config::Height, typename Config::Input,
      typename Config::Width;
  using Loader = PatchLoader<Config>;
  using Loop = MmaLoop<Loader>;
  using Pool = PoolStore<Config>;

  static constexpr int kTilesAcross = CeilDiv(Config::kStoredColumns, Pool::kWindowsAcross);
  static constexpr int kTilesDown = CeilDiv(Config::kStoredRows, Pool::kWindowsDown);
  static constexpr int kTiles = Config::Batch::kValue * Depth::kOutputs * kTilesDown * kTilesAcross;

  struct Tile {
    __device__ explicit Tile(unsigned index)
        : column(index % kTilesAcross * (Pool::kWindowsAcross * Config::kPoolStride) -
                 Config::kPoolPad),
          row(index / kTilesAcross % kTilesDown * (Pool::kWindowsDown * Config::kPoolStride) -
              Config::kPoolPad),
          slice(index / (kTilesAcross * kTilesDown) % Depth::kOutputs),
          image(index / (kTilesAcross * kTilesDown * Depth::kOutputs)) {}

    int column, row, slice;
    long long image;
  };

  __device__ static auto SumOf(const typename Loop::Sums& sums, int vector, int j) {
    const int i = vector / kSets;
    return sums[i / 2][vector % kSets * 4 + j / 2][i % 2 * 2 + j % 2];
  }

  __device__ static void Store(const Addresses& operands, const Tile& tile, int first_pixel,
                               int first_set, const HeldChannels* held,
                               const typename Loop::Sums& sums) {
    const int lane = threadIdx.x % 32;
    const int top = tile.row + first_pixel / kColumns;
    const int left = tile.column + first_pixel % kColumns + lane / 4;
    const int first_channel = first_set * 32 + lane % 4 * 8;
    const long long plane = tile.image * Depth::kOutputs + tile.slice;
    const unsigned pixel = (plane * Height::kOutputs + top) * Width::kOutputs + left;
    const long long corner = Anchor(plane * (Height::kOutputs * Width::kOutputs * kFilters) +
                                    ((top * Width::kOutputs + left) * kFilters + first_channel));
    const auto for_each_output = [&](const auto& body) {
#pragma unroll
      for (int i = 0; i < kBands * 2; ++i) {
        const int row = i * 8 / kColumns;
        const int column = i * 8 % kColumns;
        const int further = row * Width::kOutputs + column;
#pragma unroll
        for (int set = 0; set < kSets; ++set) {
          const int channel = first_channel + set * 32;
          if ((Height::kOutputs % kRows == 0 || top + row < Height::kOutputs) &&
              (Width::kOutputs % kColumns == 0 || left + column < Width::kOutputs) &&
              (kFilters == Loader::kFilterSets * 32 || channel < kFilters)) {
            body(i * kSets + set,
                 SliceOffset{corner + (further * kFilters + set * 32), pixel + further},
                 held + set);
          }
        }
      }
    };
    Finish<kBands * 2 * kSets, 8>(typename Config::Epilogue(), operands, for_each_output,
                                  [&](int vector, int j) { return SumOf(sums, vector, j); });
  }

  __device__ static void StorePooled(const Addresses& operands, const Tile& tile, int first_pixel,
                                     int first_set, const HeldChannels* held,
                                     const typename Loop::Sums& sums) {
    const unsigned results = SharedAddress(SharedMemory<typename Loader::Shared>() + 1);
    const unsigned own =
        results + Pool::Offset(0, first_pixel + threadIdx.x % 32 / 4, threadIdx.x % 4);
    if (first_set > 0) __syncthreads();
#pragma unroll
    for (int vector = 0; vector < kBands * 2 * kSets; ++vector) {
      ResultsOf<8>(typename Config::Epilogue(), operands, 0, held + vector % kSets, [&](int j) {
        return SumOf(sums, vector, j);
      }).StoreShared(own + Pool::Offset(vector % kSets, vector / kSets * 8, 0));
    }
    __syncthreads();
    Pool::Run(operands, results, tile.image * Depth::kOutputs + tile.slice, tile.row, tile.column,
              first_set);
  }

  __device__ static void Run(const Addresses& operands) {
    auto& shared = *SharedMemory<typename Loader::Shared>();
    const int first_pixel = threadIdx.x / 32 * (kBands * 16);
    typename Loader::Share share;
    SyncGridDependency();
    share.Fetch(operands.Get<Input>(Role::kX), Tile(blockIdx.x));
    Loader::CopyWeights(operands.Get<Input>(Role::kW), shared);
    // Loads return in order, so a bias that was loaded after the next patch would wait for it.
    HeldChannels held[kSets];
    const auto hold = [&](int first_set) {
#pragma unroll
      for (int set = 0; set < kSets; ++set) {
        const int channel = (first_set + set) * 32 + threadIdx.x % 4 * 8;
        held[set].Load(typename Config::Epilogue(), operands, channel < kFilters ? channel : 0);
      }
    };
    if (Loader::kFilterSets == kSets) hold(0);
    for (unsigned index = blockIdx.x; index < kTiles; index += gridDim.x) {
      share.CopyTo(shared);
      __syncthreads();
      if (index + gridDim.x < kTiles)
        share.Fetch(operands.Get<Input>(Role::kX), Tile(index + gridDim.x));
#pragma unroll 1
      for (int set = 0; set < Loader::kFilterSets; set += kSets) {
        if (Loader::kFilterSets > kSets) hold(set);
        typename Loop::Sums sums = {};
        Loop::Run(Loader(shared, first_pixel, set), sums);
        if constexpr (Config::kPool > 1) {
          StorePooled(operands, Tile(index), first_pixel, set, held, sums);
        } else {
          Store(operands, Tile(index), first_pixel, set, held, sums);
        }
      }
      __syncthreads();
    }
  }
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_FAMILIES_FEW_INPUTS_CUH_
