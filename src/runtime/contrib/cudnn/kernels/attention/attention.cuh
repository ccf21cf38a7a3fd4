// Attention with small heads in one kernel. A block keeps a tile of one head's queries in
// registers, and streams that head's keys and values through shared memory:
//
//                kDepth     kKeys at a time     kWidth
//     warp 0   [   q    ]   [  scores  ]      [   y    ]   16 kRowTiles rows
//     warp 1   [   q    ]   [  scores  ]      [   y    ]
//
// Scores never leave the registers. Each row keeps its largest score and its total so far, and
// rescales its sums when the largest changes.
#ifndef TVM_CUDNN_KERNELS_ATTENTION_ATTENTION_CUH_
#define TVM_CUDNN_KERNELS_ATTENTION_ATTENTION_CUH_

#include "kernels/attention/arguments.cuh"
#include "kernels/common/axis.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/ptx/cp_async.cuh"
#include "kernels/ptx/dependent_launch.cuh"
#include "kernels/ptx/mma.cuh"

namespace tvm_cudnn::kernel {

template <class Config>
struct Attention : Config {
  using Config::kBiasVector, Config::kCausal, Config::kDepth, Config::kKeys, Config::kRowTiles,
      Config::kVector, Config::kWarps, Config::kWidth;
  using typename Config::Bias, typename Config::Input;
  using Bits = unsigned short;
  using Scores = float[kRowTiles][kKeys / 8][4];

  static constexpr int kWarpRows = 16 * kRowTiles;
  static constexpr int kRows = kWarps * kWarpRows;
  static constexpr int kDepthSteps = CeilDiv(kDepth, 16);
  static constexpr int kWidthSteps = CeilDiv(kWidth, 16);
  // With rows an odd multiple of 16 bytes apart, ldmatrix has no bank conflict.
  static constexpr int kKeyPitch = 16 * kDepthSteps + 8;
  static constexpr int kValuePitch = 16 * kWidthSteps + 8;
  // y leaves through the room that q came in by.
  static constexpr int kQueryPitch = kKeyPitch > kValuePitch ? kKeyPitch : kValuePitch;
  static constexpr int kStageSize = kKeys * (kKeyPitch + kValuePitch);
  static constexpr float kLog2E = 1.4426950408889634f;

  __device__ static float MinusInfinity() { return __uint_as_float(0xff800000); }

  /// exp of a difference of scores. Without a bias, the scale has put them in base 2 already.
  __device__ static float Exp(float difference) {
    float power = kBiasVector > 0 ? difference * kLog2E : difference;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
  }

  template <typename Element>
  __device__ static Element* HeadOf(const AttentionArguments::Operand& operand,
                                    const unsigned (&place)[AttentionArguments::kBatchAxes]) {
    Element* head = static_cast<Element*>(operand.data);
#pragma unroll
    for (int i = 0; i < AttentionArguments::kBatchAxes; ++i) {
      head += place[i] * operand.batch_strides[i];
    }
    return head;
  }

  /// Starts to copy a tile. Rows past `rows`, and columns up to a multiple of 16, become zeros.
  template <int kTileRows, int kColumns, int kPitch>
  __device__ static void Fetch(Bits* tile, const Bits* from, long long stride, int rows) {
    constexpr int kPieces = CeilDiv(kColumns, 16) * 16 / kVector;
#pragma unroll
    for (int first = 0; first < kTileRows * kPieces; first += 32 * kWarps) {
      const int piece = first + threadIdx.x;
      if (first + 32 * kWarps > kTileRows * kPieces && piece >= kTileRows * kPieces) break;
      const int row = unsigned(piece) / kPieces;
      const int column = unsigned(piece) % kPieces * kVector;
      const bool exists = row < rows && (kColumns % 16 == 0 || column < kColumns);
      const unsigned to = SharedAddress(tile + row * kPitch + column);
      const Bits* const source = exists ? from + row * stride + column : from;
      CpAsync<2 * kVector>(to, source, exists ? 2 * kVector : 0);
    }
  }

  __device__ void Score(Scores& scores, const Bits* keys) const {
    const Bits* const own = keys + (lane % 8 + lane / 16 * 8) * kKeyPitch + lane / 8 % 2 * 8;
#pragma unroll
    for (int step = 0; step < kDepthSteps; ++step) {
#pragma unroll
      for (int pair = 0; pair < kKeys / 16; ++pair) {
        unsigned k[4];
        LdMatrix(k, own + 16 * pair * kKeyPitch + 16 * step);
#pragma unroll
        for (int tile = 0; tile < kRowTiles; ++tile) {
          Mma(Input(), scores[tile][2 * pair], q[tile][step], k[0], k[1]);
          Mma(Input(), scores[tile][2 * pair + 1], q[tile][step], k[2], k[3]);
        }
      }
    }
  }

  /// Turns one of this thread's rows of products into scores. `kAtEdge`: some keys may be hidden.
  template <bool kAtEdge>
  __device__ void Adjust(float (&scores)[kKeys / 8][4], int half, int row, int first_key) const {
    const int visible = kCausal ? min(arguments.keys, row + 1) : arguments.keys;
    const auto* const biases = bias + min(row, arguments.queries - 1) * arguments.bias.row_stride;
#pragma unroll
    for (int part = 0; part < kKeys / 8; ++part) {
      const int key = first_key + 8 * part + lane % 4 * 2;
      Pack<Bias, 2> both;
      if (kBiasVector == 2 && (!kAtEdge || key < visible)) both.Load(biases + key);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        float& score = scores[part][2 * half + i];
        const bool is_visible = !kAtEdge || key + i < visible;
        if constexpr (kBiasVector == 0) {
          score *= arguments.scale * kLog2E;
        } else if constexpr (kBiasVector == 1) {
          Pack<Bias, 1> one;
          if (is_visible) one.Load(biases + (key + i) * arguments.bias_column_stride);
          score = fmaf(score, arguments.scale, one[0]);
        } else {
          score = fmaf(score, arguments.scale, both[i]);
        }
        if (!is_visible) score = MinusInfinity();
      }
    }
  }

  /// Turns that row's scores into weights, relative to its largest score so far.
  __device__ void Weigh(Scores& scores, int tile, int half) {
    float now = largest[tile][half];
#pragma unroll
    for (auto& part : scores[tile]) now = fmaxf(now, fmaxf(part[2 * half], part[2 * half + 1]));
    now = fmaxf(now, __shfl_xor_sync(~0u, now, 1));
    now = fmaxf(now, __shfl_xor_sync(~0u, now, 2));
    const float shift = now == MinusInfinity() ? 0 : now;
    const float decay = Exp(largest[tile][half] - shift);
    largest[tile][half] = now;
    total[tile][half] *= decay;
#pragma unroll
    for (int i = 2 * half; i < 2 * half + 2; ++i) {
#pragma unroll
      for (auto& part : scores[tile]) total[tile][half] += part[i] = Exp(part[i] - shift);
#pragma unroll
      for (auto& part : sums[tile]) part[i] *= decay;
    }
  }

  __device__ void Mix(const Scores& weights, const Bits* values) {
    const Bits* const own = values + lane % 16 * kValuePitch + lane / 16 * 8;
#pragma unroll
    for (int pair = 0; pair < kKeys / 16; ++pair) {
      unsigned rounded[kRowTiles][4];
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) {
        const float(&part)[4] = weights[i / 4][2 * pair + i / 2 % 2];
        rounded[i / 4][i % 4] = Narrow(Input(), part[i % 2 * 2], part[i % 2 * 2 + 1]);
      }
#pragma unroll
      for (int step = 0; step < kWidthSteps; ++step) {
        unsigned v[4];
        LdMatrix<true>(v, own + 16 * pair * kValuePitch + 16 * step);
#pragma unroll
        for (int tile = 0; tile < kRowTiles; ++tile) {
          Mma(Input(), sums[tile][2 * step], rounded[tile], v[0], v[1]);
          Mma(Input(), sums[tile][2 * step + 1], rounded[tile], v[2], v[3]);
        }
      }
    }
  }

  template <bool kAtEdge>
  __device__ void Attend(const Bits* stage, int first_row, int first_key) {
    Scores scores = {};
    Score(scores, stage);
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      Adjust<kAtEdge>(scores[i / 2], i % 2, first_row + 8 * i + lane / 4, first_key);
      Weigh(scores, i / 2, i % 2);
    }
    Mix(scores, stage + kKeys * kKeyPitch);
  }

  /// `room` is this warp's part of the query tile.
  __device__ void Store(Bits* room, Bits* y, int rows) const {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      float sum = total[i / 2][i % 2];
      sum += __shfl_xor_sync(~0u, sum, 1);
      sum += __shfl_xor_sync(~0u, sum, 2);
      const float factor = 1 / sum;
      auto* const words = reinterpret_cast<unsigned*>(room + (8 * i + lane / 4) * kQueryPitch);
#pragma unroll
      for (int part = 0; part < 2 * kWidthSteps; ++part) {
        const float* const two = &sums[i / 2][part][i % 2 * 2];
        words[4 * part + lane % 4] = Narrow(Input(), two[0] * factor, two[1] * factor);
      }
    }
    __syncwarp();
    using Piece = Pack<Input, kVector>;
    constexpr unsigned kPieces = kWidth / kVector;
    for (unsigned piece = lane; piece < min(rows, kWarpRows) * kPieces; piece += 32) {
      const unsigned row = piece / kPieces;
      const unsigned column = piece % kPieces * kVector;
      *reinterpret_cast<Piece*>(y + row * arguments.y.row_stride + column) =
          *reinterpret_cast<const Piece*>(room + row * kQueryPitch + column);
    }
  }

  /// Shared memory holds the query tile, then two stages. Keys that fit one tile use one stage.
  __device__ void RunBlock(Bits* shared) {
    const unsigned tiles = CeilDiv(arguments.queries, kRows);
    const int block_row = blockIdx.x % tiles * kRows;
    unsigned place[AttentionArguments::kBatchAxes] = {};
    unsigned rest = blockIdx.x / tiles;
#pragma unroll
    for (int i = 0; i < AttentionArguments::kBatchAxes; ++i) {
      if (rest == 0) break;
      place[i] = rest % arguments.batch[i];
      rest /= arguments.batch[i];
    }
    const Bits* const keys = HeadOf<Bits>(arguments.k, place);
    const Bits* const values = HeadOf<Bits>(arguments.v, place);
    bias = HeadOf<typename Bias::Bits>(arguments.bias, place);
    const auto stage_of = [&](unsigned key) {
      return shared + kRows * kQueryPitch + key / kKeys % 2 * kStageSize;
    };
    const auto fetch = [&](int key) {
      const long long k_stride = arguments.k.row_stride;
      const long long v_stride = arguments.v.row_stride;
      const int left = arguments.keys - key;
      Fetch<kKeys, kDepth, kKeyPitch>(stage_of(key), keys + key * k_stride, k_stride, left);
      Fetch<kKeys, kWidth, kValuePitch>(stage_of(key) + kKeys * kKeyPitch, values + key * v_stride,
                                        v_stride, left);
    };
    const auto await = [] {
      CpAsyncWaitAll();
      __syncthreads();
    };

    SyncGridDependency();
    Fetch<kRows, kDepth, kQueryPitch>(
        shared, HeadOf<Bits>(arguments.q, place) + block_row * arguments.q.row_stride,
        arguments.q.row_stride, arguments.queries - block_row);
    fetch(0);
    await();
    const int first_row = block_row + threadIdx.x / 32 * kWarpRows;
    Bits* const room = shared + threadIdx.x / 32 * kWarpRows * kQueryPitch;
#pragma unroll
    for (int tile = 0; tile < kRowTiles; ++tile) {
      largest[tile][0] = largest[tile][1] = MinusInfinity();
#pragma unroll
      for (int step = 0; step < kDepthSteps; ++step) {
        LdMatrix(q[tile][step],
                 room + (16 * tile + lane % 16) * kQueryPitch + 16 * step + lane / 16 * 8);
      }
    }
    const bool has_rows = first_row < arguments.queries;
    const int end = kCausal ? min(arguments.keys, block_row + kRows) : arguments.keys;
    int key = 0;
    for (; key + kKeys < end; key += kKeys) {
      fetch(key + kKeys);
      if (has_rows) Attend<kCausal>(stage_of(key), first_row, key);
      await();
    }
    if (!has_rows) return;
    Attend<true>(stage_of(key), first_row, key);
    Store(room, HeadOf<Bits>(arguments.y, place) + first_row * arguments.y.row_stride,
          arguments.queries - first_row);
  }

  __device__ static void Run(const AttentionArguments& arguments) {
    // Through SharedMemory, the compiler takes up to 40 more registers.
    extern __shared__ uint4 shared[];
    Attention{{}, arguments}.RunBlock(reinterpret_cast<Bits*>(shared));
  }

  const AttentionArguments& arguments;
  const unsigned lane = threadIdx.x % 32;
  const typename Bias::Bits* bias = nullptr;
  unsigned q[kRowTiles][kDepthSteps][4] = {};
  float sums[kRowTiles][2 * kWidthSteps][4] = {};
  float largest[kRowTiles][2] = {};
  float total[kRowTiles][2] = {};  // This lane's share of each row's.
};

}  // namespace tvm_cudnn::kernel

#endif  // TVM_CUDNN_KERNELS_ATTENTION_ATTENTION_CUH_
