#include <map>

#include "backends/reference/host_device.h"
#include "gpu_test.h"
#include "plan/scratch.h"
#include "problem/dtype.h"
#include "support/text.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

class RewritesTest : public GpuTest {
 protected:
  using CopyOn = std::function<void(Device&, const void*, void*, Stream)>;

  static std::vector<char> ResultOn(Device& device, DType dtype, int64_t from_count,
                                    int64_t to_count, const CopyOn& copy) {
    const auto profiler = device.OpenProfiler();
    const GuardedBuffer source(*profiler, from_count * SizeOf(dtype), kFullAlignment);
    const GuardedBuffer target(*profiler, to_count * SizeOf(dtype), kFullAlignment);
    SeededValues values{dtype, 3};
    values.levels = 100;
    profiler->FillSeeded(source.data(), from_count, values);
    profiler->Fill(target.data(), target.bytes(), kPoison);
    profiler->Run([&](Stream stream) { copy(device, source.data(), target.data(), stream); });
    EXPECT_TRUE(target.GuardsAreIntact());
    std::vector<char> bytes(target.bytes());
    profiler->Read(bytes.data(), target.data(), target.bytes());
    return bytes;
  }

  static bool MatchesHost(DType dtype, int64_t from_count, int64_t to_count, const CopyOn& copy) {
    HostDevice host;
    return ResultOn(*RealPlatform().device, dtype, from_count, to_count, copy) ==
           ResultOn(host, dtype, from_count, to_count, copy);
  }

  // Verifies the fastest candidate of every route. `route` must be one, fused or not.
  static void CheckRoutes(const std::string& text, const std::string& route) {
    SCOPED_TRACE(text);
    const ScopedSettings precompiled({{"runtime_fusion", "false"}, {"tuning_budget_ms", "60000"}});
    const Platform platform = RealPlatform();
    const Problem problem = Problem::Parse(text);
    const Report report = Decide(platform, {problem, &Policy::Current()}).report;
    std::map<std::string, CandidateReport> fastest;
    for (const CandidateReport& candidate : report.candidates) {
      EXPECT_NE(candidate.outcome, Outcome::kWrong) << candidate.id << ": " << candidate.reason;
      if (!candidate.time_us || candidate.outcome > Outcome::kRunnerUp) continue;
      const std::string key = Join(PlanId::Parse(candidate.id).rewrites, "/");
      CandidateReport& best = fastest.try_emplace(key, candidate).first->second;
      if (candidate.time_us < best.time_us) best = candidate;
    }
    EXPECT_GT(fastest.count(route) + fastest.count("unfuse/" + route), 0U) << report.ToString();
    for (const auto& [key, candidate] : fastest) {
      const ScopedSettings forced({{"plan", candidate.id}, {"verify", "false"}});
      const Decision decision = Decide(platform, {problem, &Policy::Current()});
      const Verdict verdict =
          Verify(*platform.device->OpenProfiler(), problem, *decision.plan, decision.traits, {7});
      EXPECT_EQ(verdict.mismatch, std::nullopt) << candidate.id;
    }
  }
};

TEST_F(RewritesTest, ResizeMatchesTheHostBitForBit) {
  const std::vector<std::pair<Extent, Extent>> shapes = {
      {{1, 5}, {1, 8}},       {{701, 3}, {701, 8}},   {{63, 13}, {72, 16}},  {{21, 24}, {24, 24}},
      {{99, 127}, {99, 128}}, {{7, 1509}, {7, 1500}}, {{4099, 1}, {4099, 8}}};
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat32}) {
    for (const auto& [a, b] : shapes) {
      for (const Resizing& resizing : {Resizing{dtype, a, b}, Resizing{dtype, b, a}}) {
        EXPECT_TRUE(
            MatchesHost(dtype, resizing.from.elements(), resizing.to.elements(),
                        [&](Device& device, const void* source, void* target, Stream stream) {
                          device.Resize(resizing, source, target, stream);
                        }))
            << Name(dtype) << " from " << resizing.from.rows << "x" << resizing.from.columns;
      }
    }
  }
}

TEST_F(RewritesTest, CopyMatchesTheHostBitForBit) {
  const Dims dims = {3, 5, 7, 24};
  const Dims dense = {840, 168, 24, 1};
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat64}) {
    for (const Dims& strides : {dense, Dims{1120, 224, 32, 1}, Dims{910, 182, 26, 1},
                                Dims{840, 1, 120, 5}, Dims{840, 168, -24, 1}}) {
      for (const int64_t first : {160, 161}) {
        for (const bool outwards : {false, true}) {
          const auto copy = [&](Device& device, const void* source, void* target, Stream stream) {
            const int64_t skip = first * SizeOf(dtype);
            device.Copy({dtype, dims, outwards ? dense : strides},
                        static_cast<const char*>(source) + (outwards ? 0 : skip),
                        {dtype, dims, outwards ? strides : dense},
                        static_cast<char*>(target) + (outwards ? skip : 0), stream);
          };
          EXPECT_TRUE(MatchesHost(dtype, 4000, 4000, copy))
              << Name(dtype) << " " << Join(strides, "x");
        }
      }
    }
  }
}

TEST_F(RewritesTest, TransposingCopiesMatchTheHostBitForBit) {
  const std::vector<Extent> shapes = {{2, 2},   {3, 1100}, {8, 520},  {9, 300},
                                      {20, 36}, {65, 131}, {80, 144}, {72, 49}};
  // Each has matrices between the rows, a gap after each row, and a first element.
  const std::vector<std::array<int64_t, 3>> forms = {{1, 0, 0},  {3, 0, 0}, {1, 16, 16},
                                                     {2, 4, 16}, {1, 3, 0}, {2, 0, 1}};
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const auto& [rows, columns] : shapes) {
      for (const auto& [between, gap, first] : forms) {
        const Dims dims = {3, rows, between, columns};
        const int64_t pitch = between * columns + gap;
        const TensorDesc sparse{dtype, dims, {rows * pitch, pitch, columns, 1}};
        const TensorDesc dense{dtype, dims, {rows * between * columns, 1, rows, between * rows}};
        const int64_t count = first + sparse.span().end;
        const int64_t skip = first * SizeOf(dtype);
        for (const bool outwards : {false, true}) {
          const auto copy = [&](Device& device, const void* source, void* target, Stream stream) {
            device.Copy(outwards ? dense : sparse,
                        static_cast<const char*>(source) + (outwards ? 0 : skip),
                        outwards ? sparse : dense,
                        static_cast<char*>(target) + (outwards ? skip : 0), stream);
          };
          EXPECT_TRUE(MatchesHost(dtype, count, count, copy))
              << Name(dtype) << " " << Join(dims, "x") << ", gap " << gap << ", from " << first;
        }
      }
    }
  }
}

TEST_F(RewritesTest, FoldedPatchesAreRight) {
  CheckRoutes("n=3 c=3 k=40 size=24x40 filter=8x8 stride=8 layout=NHWC dtype=float16",
              "fold_patches");
  CheckRoutes(
      "n=2 c=8 k=24 size=103 filter=5 stride=5 layout=NWC dtype=bfloat16 epilogue=bias+gelu_tanh",
      "fold_patches");
  CheckRoutes("n=2 c=4 k=12 size=9x14 filter=3x3 stride=2x3 pad=1x0 layout=NHWC epilogue=bias+relu",
              "fold_patches");
}

TEST_F(RewritesTest, PaddedChannelsAreRight) {
  CheckRoutes(
      "n=3 c=40 k=75 size=13x11 filter=1x1 layout=NHWC dtype=float16 epilogue=bias+residual+relu "
      "in_place=true",
      "pad_channels");
  CheckRoutes(
      "n=2 c=13 k=21 size=9x10 filter=3x3 pad=1 layout=NHWC dtype=bfloat16 epilogue=scale+bias",
      "pad_channels");
  CheckRoutes("n=2 c=7 k=9 size=9x10 filter=3x2 layout=NHWC epilogue=bias+residual+relu",
              "pad_channels");
}

TEST_F(RewritesTest, ChannelsFirstRunAsChannelsLastIsRight) {
  CheckRoutes(
      "n=3 c=24 k=72 size=13x11 filter=3x3 pad=1 dtype=float16 epilogue=bias+residual+relu "
      "in_place=true",
      "channels_last");
  CheckRoutes("n=2 c=16 k=32 size=4x6x5 filter=3x1x3 groups=2 dtype=bfloat16", "channels_last");
  CheckRoutes("n=2 c=20 k=12 size=9x10 filter=1x1 epilogue=bias+relu", "channels_last");
}

TEST_F(RewritesTest, TransposingFoldingAndPaddingCompose) {
  CheckRoutes("n=2 c=3 k=21 size=14x19 filter=4x4 stride=4 dtype=float16",
              "channels_last/fold_patches/pad_channels");
}

}  // namespace
}  // namespace tvm_cudnn
