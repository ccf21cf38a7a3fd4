// Any candidate may win on some other GPU, so all of them are checked here, not only the winner.
#include <set>

#include "gpu_test.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

class CandidatesTest : public GpuTest {
 protected:
  // Checks every plan that the settings allow, and returns the backends that had one.
  // kernels_test.cc covers the kernels that are compiled for each problem.
  static std::set<std::string> CheckAll(const std::string& text, double largest_error,
                                        const char* runtime_fusion = "false") {
    const ScopedSettings libraries({{"runtime_fusion", runtime_fusion},
                                    {"backends", "classic,graph,gemm"},
                                    {"tuning_budget_ms", "60000"}});
    const Platform platform = RealPlatform();
    const Problem problem = Problem::Parse(text);
    const Report report = Decide(platform, {problem, &Policy::Current()}).report;
    std::vector<std::string> ids = {"kernels:direct"};
    for (const CandidateReport& candidate : report.candidates) {
      EXPECT_NE(candidate.outcome, Outcome::kWrong) << report.ToString();
      if (candidate.time_us) ids.push_back(candidate.id);
    }
    std::set<std::string> backends;
    for (const std::string& id : ids) {
      const ScopedSettings forced({{"plan", id}, {"verify", "false"}, {"backends", "all"}});
      const Decision decision = Decide(platform, {problem, &Policy::Current()});
      const Verdict verdict =
          Verify(*platform.device->OpenProfiler(), problem, *decision.plan, decision.traits, {7});
      EXPECT_EQ(verdict.mismatch, std::nullopt) << id << " on " << text;
      EXPECT_LE(verdict.relative_error, largest_error) << id << " on " << text;
      backends.insert(PlanId::Parse(id).backend);
    }
    return backends;
  }

  const std::set<std::string> all_backends_ = {"classic", "graph", "kernels"};
};

TEST_F(CandidatesTest, Float32WithoutTf32IsAccurateOnEveryBackend) {
  const ScopedSettings exact(SettingValues{{"allow_tf32", "false"}});
  for (const char* text :
       {"n=4 c=64 k=48 size=19x23 filter=3x3 pad=1", "n=4 c=64 k=48 size=19x23 filter=5x5 pad=2",
        "n=2 c=256 k=64 size=14x14 filter=3x3 pad=1 layout=NHWC epilogue=bias+residual+relu",
        "n=2 c=16 k=16 size=6x7x9 filter=3x3x3 stride=2 groups=2"}) {
    EXPECT_EQ(CheckAll(text, 1e-5), all_backends_) << text;
  }
}

TEST_F(CandidatesTest, EveryAllowedPlanIsRight) {
  for (const std::string dtype : {"float32", "float16", "bfloat16"}) {
    for (const char* shape :
         {"n=3 c=32 k=40 size=17x13 filter=3x3 pad=1",
          "n=3 c=32 k=40 size=17x13 filter=3x3 pad=1 layout=NHWC epilogue=bias+relu",
          ("n=2 c=16 k=16 size=11x12 filter=1x1 layout=NHWC epilogue=bias+residual+relu "
           "in_place=true"),
          "n=2 c=16 k=16 size=9x7 filter=1x1 layout=NHWC epilogue=bias+relu6",
          "n=2 c=24 k=24 size=15x9 filter=3x3 pad=1 groups=24 layout=NHWC epilogue=bias"}) {
      const std::string text = shape + (" dtype=" + dtype);
      EXPECT_GE(CheckAll(text, dtype == "bfloat16" ? 5e-2 : 1e-2).size(), 2U) << text;
    }
  }
}

// Verification writes the inputs late, which a plan that starts early must wait for.
TEST_F(CandidatesTest, PlansThatStartEarlyWaitForAllTheirInputs) {
  for (const std::string rest : {"filter=3x3 stride=2 pad=1 epilogue=bias+relu+residual",
                                 "filter=1x1 epilogue=bias+residual+relu", "filter=3x3 pad=1"}) {
    const std::string text = "n=8 c=128 k=256 size=28x28 layout=NHWC dtype=float16 " + rest;
    EXPECT_THAT(CheckAll(text, 1e-2, "true"), testing::Contains("graph")) << text;
  }
}

TEST_F(CandidatesTest, Int8IsExactOnEveryBackend) {
  EXPECT_EQ(CheckAll("n=2 c=32 k=16 size=9x11 filter=3x3 pad=1 layout=NHWC dtype=int8", 0),
            all_backends_);
}

TEST_F(CandidatesTest, StridedAndUnderAlignedOperandsGiveTheRightResult) {
  for (const char* format :
       {"x_align=2 w_align=2 y_align=4 bias_align=2", "x_strides=2000x-130x12x1",
        "y_strides=1000x100x10x1 residual_strides=0x0x8x1 bias_strides=3"}) {
    const Problem problem = Problem::Parse(
        std::string(
            "n=2 c=8 k=8 size=9x9 filter=3x3 layout=NHWC dtype=float16 epilogue=bias+residual ") +
        format);
    EXPECT_EQ(Check(problem, kGpu).mismatch, std::nullopt) << format;
  }
}

}  // namespace
}  // namespace tvm_cudnn
