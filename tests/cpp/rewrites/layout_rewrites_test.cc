#include <gmock/gmock.h>

#include <set>

#include "backends/reference/host_device.h"
#include "backends/reference/reference_backend.h"
#include "plan/scratch.h"
#include "rewrites/all_rewrites.h"
#include "tuning/catalog.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

class CompiledPlan : public Plan {
 public:
  int64_t workspace_bytes() const override { return 0; }
  void Run(const Operands& /*operands*/, void* /*workspace*/, Stream /*stream*/) const override {}
  std::string Compiled() const override { return "binary"; }
};

class LayoutRewrites : public testing::Test {
 protected:
  std::shared_ptr<const Plan> Build(const std::string& route, const Problem& problem) const {
    return Catalog(platform_, problem).Build(PlanId::Parse(route + "reference:float64"), "");
  }

  std::vector<char> Output(const std::string& route, const Problem& problem) const {
    HostProfiler profiler;
    const auto plan = Build(route, problem);
    const Scratch scratch(profiler, problem, 1, Alignment::kAsDeclared);
    const GuardedBuffer workspace(profiler, plan->workspace_bytes());
    profiler.Fill(workspace.data(), workspace.bytes(), kPoison);
    plan->Run(scratch.operands(), workspace.data(), nullptr);
    const GuardedBuffer& y = scratch.output();
    EXPECT_TRUE(workspace.GuardsAreIntact() && y.GuardsAreIntact());
    return {y.data(), y.data() + y.bytes()};
  }

  // The reference sums these values exactly, so the order of the terms changes no bit.
  void ExpectSameAsDirect(const std::string& route, const std::string& text) const {
    for (const char* dtype : {" dtype=float32", " dtype=float16", " dtype=bfloat16"}) {
      const Problem problem = Problem::Parse(text + dtype);
      EXPECT_TRUE(Output(route, problem) == Output("", problem)) << text << dtype;
    }
  }

  static bool Applies(const Rewrite& rewrite, const std::string& text) {
    return rewrite.Apply(Problem::Parse(text)).has_value();
  }

  Platform platform_{
      std::make_shared<HostDevice>(), {std::make_shared<ReferenceBackend>()}, AllRewrites()};
};

TEST_F(LayoutRewrites, FoldingAWholeNumberOfPatchesIsAView) {
  const Problem problem = Problem::Parse("n=2 c=3 k=5 size=8x12 filter=4x4 stride=4 layout=NHWC");
  EXPECT_EQ(FoldPatches().Apply(problem),
            Problem::Parse("n=2 c=12 k=5 size=8x3 filter=4x1 stride=4x1 layout=NHWC"));
  EXPECT_EQ(Build("fold_patches/", problem)->workspace_bytes(), 0);
}

TEST_F(LayoutRewrites, FoldingKeepsTheResult) {
  for (const char* text :
       {"n=2 c=3 k=5 size=8x12 filter=4x4 stride=4 layout=NHWC epilogue=bias+residual "
        "in_place=true",
        "n=2 c=3 k=5 size=9x14 filter=3x4 stride=1x4 dilation=2x1 pad=2:1x0 layout=NHWC",
        "n=3 c=2 k=3 size=17 filter=5 stride=5 layout=NWC epilogue=scale+relu",
        "n=2 c=1 k=3 size=4x5x7 filter=2x2x2 stride=2 layout=NDHWC"}) {
    ExpectSameAsDirect("fold_patches/", text);
  }
}

TEST_F(LayoutRewrites, FoldingLeavesAloneWhatAViewCannotExpress) {
  const std::string base = "n=1 c=4 k=4 size=12x12 filter=2x2 ";
  EXPECT_TRUE(Applies(FoldPatches(), base + "stride=2 layout=NHWC"));
  for (const char* rest : {"stride=2", "stride=2x1 layout=NHWC", "stride=3 layout=NHWC",
                           "stride=2 layout=NHWC flip=true", "stride=2 layout=NHWC dilation=1x2",
                           "stride=2 layout=NHWC groups=2", "stride=2 layout=NHWC pad=0x0:1",
                           "stride=2 layout=NHWC pad=0x1:0"}) {
    EXPECT_FALSE(Applies(FoldPatches(), base + rest)) << rest;
  }
}

TEST_F(LayoutRewrites, FlatteningKeepsTheResultAndCopiesNothingForOneWindow) {
  for (const char* text :
       {"n=2 c=3 k=5 size=9x14 filter=4x3 stride=4x3 epilogue=bias+residual in_place=true",
        "n=2 c=3 k=5 size=9x14 filter=4x3 stride=4x3 layout=NHWC epilogue=residual+relu",
        "n=3 c=2 k=3 size=2x5x7 filter=2x2x2 stride=1x2x2", "n=3 c=2 k=3 size=7 filter=7"}) {
    ExpectSameAsDirect("flatten_windows/", text);
  }
  EXPECT_EQ(Build("flatten_windows/", Problem::Parse("n=3 c=2 k=3 size=2x7 filter=2x7"))
                ->workspace_bytes(),
            0);
  for (const char* rest :
       {"stride=2", "stride=3 pad=1", "stride=3 dilation=2", "stride=3 flip=true"}) {
    EXPECT_FALSE(Applies(FlattenWindows(), std::string("n=1 c=2 k=4 size=12 filter=3 ") + rest))
        << rest;
  }
}

TEST_F(LayoutRewrites, AddingWindowsIsRight) {
  for (const char* text :
       {"n=1 c=1 k=10 size=40 filter=16 stride=4",
        "n=2 c=3 k=40 size=8x9 filter=4x3 stride=2x4 pad=1:2x0:1 flip=true layout=NHWC "
        "dtype=float16 epilogue=bias+relu",
        "n=1 c=2 k=30 size=4x5x6 filter=2x3x3 stride=2 pad=1 epilogue=residual in_place=true"}) {
    const Problem problem = Problem::Parse(std::string(text) + " pass=backward_data");
    HostProfiler profiler;
    EXPECT_EQ(Verify(profiler, problem, *Build("overlap_add/", problem), {}).mismatch, std::nullopt)
        << text;
  }
}

TEST_F(LayoutRewrites, OnlyALargeDepthwiseFilterGoesChannelsFirst) {
  const std::string layer = "n=2 c=3 k=3 groups=3 size=14x15 layout=NHWC epilogue=bias+residual ";
  ExpectSameAsDirect("channels_first/", layer + "filter=11x13 pad=5");
  EXPECT_FALSE(Applies(Relayout(Layout::kChannelsFirst), layer + "filter=3x3"));
}

TEST_F(LayoutRewrites, PaddingKeepsTheResult) {
  for (const char* text :
       {"n=2 c=3 k=8 size=5x6 filter=3x2 layout=NHWC flip=true epilogue=residual in_place=true",
        "n=2 c=8 k=5 size=5x6 filter=1x1 layout=NHWC epilogue=bias+residual+relu in_place=true",
        "n=2 c=9 k=3 size=11 filter=3 pad=1 layout=NWC epilogue=scale+bias+prelu+residual+sigmoid",
        "n=1 c=1 k=1 size=3x4x5 filter=2x2x2 layout=NDHWC out_dtype=float32 epilogue=bias "
        "bias_dtype=float16"}) {
    ExpectSameAsDirect("pad_channels/", text);
  }
}

TEST_F(LayoutRewrites, PaddingAppliesOnlyToUngroupedChannelsThatDoNotFillVectors) {
  const std::string base = "n=1 size=5x5 filter=3x3 ";
  EXPECT_EQ(PadChannels().Apply(Problem::Parse(base + "c=12 k=255 layout=NHWC dtype=float16")),
            Problem::Parse(base + "c=16 k=256 layout=NHWC dtype=float16"));
  for (const char* rest : {"c=8 k=16 layout=NHWC dtype=float16", "c=4 k=12 layout=NHWC", "c=3 k=5",
                           "c=6 k=6 groups=2 layout=NHWC", "c=3 k=5 layout=NHWC dtype=float64"}) {
    EXPECT_FALSE(Applies(PadChannels(), base + rest)) << rest;
  }
}

TEST_F(LayoutRewrites, TransposingKeepsTheResult) {
  for (const char* text :
       {"n=2 c=3 k=5 size=5x6 filter=3x2 pad=1 flip=true epilogue=scale+bias+residual+prelu",
        "n=2 c=4 k=6 size=9 filter=3 groups=2 epilogue=residual in_place=true",
        "n=2 c=1 k=3 size=3x4x5 filter=2x2x2",
        "n=3 c=4 k=5 size=2x2 filter=2x2 epilogue=residual in_place=true"}) {
    ExpectSameAsDirect("channels_last/", text);
  }
}

TEST_F(LayoutRewrites, TransposingSkipsOperandsThatAreTheSameInBothLayouts) {
  const Problem problem = Problem::Parse("n=3 c=4 k=5 size=1x1 filter=1x1 epilogue=bias");
  EXPECT_EQ(Build("channels_last/", problem)->workspace_bytes(), 0);
}

TEST_F(LayoutRewrites, TransposingLeavesDepthwiseFloat64AndChannelsLastProblemsAlone) {
  for (const std::string rest : {"groups=8", "dtype=float64", "layout=NHWC"}) {
    EXPECT_FALSE(
        Applies(Relayout(Layout::kChannelsLast), "n=1 c=8 k=8 size=5x5 filter=3x3 " + rest))
        << rest;
  }
}

TEST_F(LayoutRewrites, EveryCombinationIsRightAndTheDirectRouteComesFirst) {
  const Problem problem = Problem::Parse(
      "n=2 c=3 k=5 size=7x11 filter=3x3 stride=3 dtype=float16 epilogue=bias+residual+relu "
      "in_place=true");
  const Catalog catalog(platform_, problem);
  const std::vector<Trial> trials = catalog.List(*platform_.backends.front(), {}, Routes::kAll);
  ASSERT_EQ(trials.size(), 14U);
  EXPECT_EQ(trials.front().report.id, "reference:float64");
  HostProfiler profiler;
  for (const Trial& trial : trials) {
    const auto plan = catalog.Build(PlanId::Parse(trial.report.id), "");
    EXPECT_EQ(Verify(profiler, problem, *plan, {}).mismatch, std::nullopt) << trial.report.id;
  }
}

TEST_F(LayoutRewrites, WrappersPassOnWhatTheInnerPlanCompiled) {
  std::set<std::string> tried;
  for (const auto& rewrite : platform_.rewrites) {
    for (const char* text :
         {"n=70000 c=3 k=5 size=6x6 filter=3x3 stride=3 epilogue=relu layout=NHWC",
          "n=1 c=3 k=5 size=6x6 filter=3x3 stride=2 pass=backward_data",
          "n=1 c=3 k=3 groups=3 size=12x12 filter=11x11 pass=backward_data",
          "n=1 c=3 k=3 groups=3 size=12x12 filter=11x11 layout=NHWC"}) {
      const Problem problem = Problem::Parse(text);
      if (!rewrite->Apply(problem)) continue;
      const auto plan = rewrite->Wrap(problem, std::make_shared<CompiledPlan>(), *platform_.device);
      EXPECT_EQ(plan->Compiled(), "binary") << rewrite->name();
      tried.insert(rewrite->name());
    }
  }
  EXPECT_THAT(tried, testing::ElementsAreArray(kRewriteNames));
}

TEST_F(LayoutRewrites, APreparedFilterIsCopiedOnceAndNotInTheWorkspace) {
  for (const auto& [route, text] :
       {std::pair{"unfuse/channels_last/pad_channels/", "epilogue=bias"},
        {"channels_last/as_forward/pad_channels/", "pass=backward_data"}}) {
    Problem problem = Problem::Parse(std::string("n=2 c=3 k=5 size=7x6 filter=3x2 ") + text);
    const int64_t plain_bytes = Build(route, problem)->workspace_bytes();
    problem.prepared = true;
    const auto plan = Build(route, problem);
    EXPECT_GT(plan->prepared_bytes(), 0);
    EXPECT_EQ(plan->workspace_bytes() + plan->prepared_bytes(), plain_bytes);
    HostProfiler profiler;
    EXPECT_EQ(Verify(profiler, problem, *plan, {}).mismatch, std::nullopt) << route;
  }
}

TEST_F(LayoutRewrites, EveryCombinationIsRightInTheBackwardPasses) {
  for (const char* text :
       {"c=3 k=5 size=7x6 filter=3x2 pad=2:0x0:-1 dilation=1x2 pass=backward_data "
        "epilogue=bias+residual+silu in_place=true",
        "c=6 k=4 groups=2 size=4x5x3 filter=2x3x1 flip=true pass=backward_data dtype=float16",
        "c=4 k=4 groups=4 size=9 filter=4 pad=1 pass=backward_data epilogue=scale+prelu",
        "c=3 k=5 size=8x7 filter=3x3 stride=2x3 pad=0:1x4 pass=backward_data dtype=int8",
        "c=3 k=5 size=8x7 filter=3x2 stride=2x1 pad=0:1x1 flip=true pass=backward_filter "
        "out_dtype=float16"}) {
    const Problem problem = Problem::Parse(std::string("n=2 ") + text);
    const Catalog catalog(platform_, problem);
    const std::vector<Trial> trials = catalog.List(*platform_.backends.front(), {}, Routes::kAll);
    EXPECT_GE(trials.size(), 3U) << text;
    HostProfiler profiler;
    for (const Trial& trial : trials) {
      const auto plan = catalog.Build(PlanId::Parse(trial.report.id), "");
      EXPECT_EQ(Verify(profiler, problem, *plan, {}).mismatch, std::nullopt)
          << trial.report.id << " on " << text;
    }
  }
}

TEST_F(LayoutRewrites, SplittingKeepsTheResultWhereTheBatchDoesNotDivide) {
  for (const char* text : {"n=65539 c=1 k=3 size=3 filter=3 epilogue=bias+residual",
                           "n=65539 c=1 k=2 size=3 filter=2 pass=backward_data",
                           "n=65568 c=1 k=1 size=3 filter=3 epilogue=residual in_place=true"}) {
    ExpectSameAsDirect("split_batch/", text);
  }
}

TEST_F(LayoutRewrites, SplittingAddsUpTheGradientsOfItsParts) {
  const Problem problem =
      Problem::Parse("n=196608 c=2 k=1 size=2 filter=2 pass=backward_filter dtype=float16");
  EXPECT_EQ(SplitBatch().Apply(problem).value().n, 196608 / 4);
  HostProfiler profiler;
  EXPECT_EQ(Verify(profiler, problem, *Build("split_batch/", problem), {}).mismatch, std::nullopt);
}

TEST_F(LayoutRewrites, OnlyAVeryLargeBatchIsSplitAndItsPartsComeFirstUntuned) {
  EXPECT_FALSE(Applies(SplitBatch(), "n=256 c=64 k=64 size=56x56 filter=3x3"));
  EXPECT_FALSE(Applies(SplitBatch(), "n=1 c=514 k=1 size=2048x2048 filter=3x3"));
  const Problem huge = Problem::Parse("n=64 c=128 k=128 size=513x513 filter=3x3 dtype=bfloat16");
  std::vector<Trial> trials =
      Catalog(platform_, huge).List(*platform_.backends.front(), {}, Routes::kAll);
  SortUntuned(huge, trials);
  EXPECT_EQ(trials.front().report.id, "split_batch/reference:float64");
  EXPECT_LT(Describe(trials.front().candidate->inner, Role::kX).elements(), INT32_MAX);
}

}  // namespace
}  // namespace tvm_cudnn
