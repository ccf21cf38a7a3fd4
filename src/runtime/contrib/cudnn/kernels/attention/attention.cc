#include "kernels/attention/attention.h"

#include <algorithm>
#include <numeric>

#include "kernels/attention/arguments.cuh"
#include "kernels/jit/source.h"
#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kLargestHead = 128;
constexpr int64_t kMostTokens = 1 << 30;
constexpr size_t kMostCubins = 256;

static_assert(AttentionArguments::kBatchAxes == kMostBatchAxes);

// How many of a row's elements, up to `most`, one aligned access can take.
int64_t VectorOf(const Matrices& matrices, int64_t most) {
  if (matrices.column_stride != 1) return 1;
  const int64_t aligned = std::gcd(matrices.alignment / SizeOf(matrices.dtype), most);
  return std::gcd(aligned, std::gcd(matrices.columns, matrices.row_stride));
}

// The least of 16, 32 and 64 that covers the length, if any does.
int64_t TileOf(int64_t length) { return length > 32 ? 64 : CeilDiv(length, 16) * 16; }

struct Config {
  Config(const BatchedProduct& product, const Environment& gpu)
      : queries(product.operands[kLeft].rows),
        keys(product.operands[kValues].rows),
        depth(product.operands[kLeft].columns),
        width(product.operands[kValues].columns),
        vector(VectorOf(product.operands[kRight].Transposed(), 8)),
        warps(TileOf(queries) / 16) {
    for (const Role role : {kLeft, kValues, Role::kY}) {
      vector = VectorOf(product.operands[role], vector);
    }
    // Twice the rows to a warp halve its reads of shared memory, where the registers allow it.
    const bool fills_gpu = product.count() * (queries / 128) >= 2 * int64_t{gpu.sm_count};
    const bool wastes_little = queries >= 512 || CeilDiv(queries, 64) % 2 == 0;
    if (fills_gpu && wastes_little && std::max(depth, width) <= 64) row_tiles = 2;
  }

  int64_t rows() const { return 16 * row_tiles * warps; }

  int64_t SharedBytes() const {
    const int64_t key_pitch = CeilDiv(depth, 16) * 16 + 8;
    const int64_t value_pitch = CeilDiv(width, 16) * 16 + 8;
    const int64_t stages = keys > TileOf(keys) ? 2 : 1;
    return 2 * (rows() * std::max(key_pitch, value_pitch) +
                stages * TileOf(keys) * (key_pitch + value_pitch));
  }

  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  int64_t vector;
  int64_t warps;
  int64_t row_tiles = 1;
};

std::string SourceOf(const BatchedProduct& product, const Config& config) {
  const Matrices& bias = product.operands[product.has_bias ? Role::kBias : kLeft];
  const auto type_of = [](const Matrices& matrices) {
    return std::string(InfoOf(matrices.dtype).kernel_name);
  };
  const KernelConfig chosen{{{"Input", type_of(product.operands[kLeft])}, {"Bias", type_of(bias)}},
                            {{"kCausal", product.causal},
                             {"kDepth", config.depth},
                             {"kWidth", config.width},
                             {"kVector", config.vector},
                             {"kWarps", config.warps},
                             {"kRowTiles", config.row_tiles},
                             {"kKeys", TileOf(config.keys)},
                             {"kBiasVector", product.has_bias ? VectorOf(bias, 2) : 0}}};
  return "#include \"kernels/attention/attention.cuh\"\n" +
         EntrySource("Attend", chosen, {"Attention", {}, 32 * config.warps},
                     {"AttentionArguments"});
}

AttentionArguments::Operand OperandOf(const Matrices& matrices) {
  AttentionArguments::Operand operand{nullptr, {}, matrices.row_stride};
  std::copy(matrices.batch_strides.begin(), matrices.batch_strides.end(), operand.batch_strides);
  return operand;
}

class FusedPlan : public Plan {
 public:
  FusedPlan(const BatchedProduct& product, const Config& config, const std::string& cubin,
            const Environment& gpu)
      : kernel_(LoadedCubin(cubin), "Attend", 32 * config.warps, config.SharedBytes(), gpu),
        blocks_(product.count() * CeilDiv(config.queries, config.rows())),
        arguments_{OperandOf(product.operands[kLeft]),
                   OperandOf(product.operands[kRight].Transposed()),
                   OperandOf(product.operands[kValues]),
                   OperandOf(product.operands[Role::kBias]),
                   OperandOf(product.operands[Role::kY]),
                   product.operands[Role::kBias].column_stride,
                   {},
                   static_cast<int>(config.queries),
                   static_cast<int>(config.keys),
                   static_cast<float>(product.scale)} {
    std::copy(product.batch.begin(), product.batch.end(), arguments_.batch);
  }

  int64_t workspace_bytes() const override { return 0; }

  void Run(const Operands& operands, void* /*workspace*/, Stream stream) const override {
    AttentionArguments arguments = arguments_;
    arguments.q.data = operands[kLeft];
    arguments.k.data = operands[kRight];
    arguments.v.data = operands[kValues];
    arguments.bias.data = operands[Role::kBias];
    arguments.y.data = operands[Role::kY];
    void* parameter = &arguments;
    kernel_.Launch(blocks_, &parameter, stream);
  }

 private:
  LoadedKernel kernel_;
  int64_t blocks_;
  AttentionArguments arguments_;
};

}  // namespace

std::unique_ptr<Plan> FusedAttention::Build(const BatchedProduct& product) {
  if (!product.is_attention || gpu_.compute_capability[0] < 8 ||
      product.operands[kLeft].dtype == DType::kFloat32) {
    return nullptr;
  }
  const Config config(product, gpu_);
  if (config.vector < 2 || std::max(config.depth, config.width) > kLargestHead ||
      std::max(product.count() * config.queries, config.keys) > kMostTokens) {
    return nullptr;
  }
  const std::string source = SourceOf(product, config);
  std::shared_ptr<const std::string> cubin = cubins_.Find(source);
  if (!cubin) {
    cubin = std::make_shared<std::string>(CompileKernel(source, gpu_.compute_capability));
    cubins_.Add(source, cubin, kMostCubins);
  }
  return std::make_unique<FusedPlan>(product, config, *cubin, gpu_);
}

}  // namespace tvm_cudnn
