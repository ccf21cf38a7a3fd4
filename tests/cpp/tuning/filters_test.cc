#include "tuning/filters.h"

#include "deciding.h"
#include "settings/versions.h"

namespace tvm_cudnn {
namespace {

class Filters : public Deciding {
 protected:
  // `fast_` wins under `allowing`, and is filtered out unbuilt under `forbidding`.
  void ExpectSwitch(const SettingValues& allowing, const SettingValues& forbidding,
                    const std::string& reason) {
    const Report report = Choose(forbidding);
    EXPECT_EQ(report.chosen()->id, "graph:2");
    EXPECT_THAT(Fate(report, "graph:1"), AllOf(HasSubstr("filtered"), HasSubstr(reason)));
    EXPECT_EQ(fast_.builds, 0);
    EXPECT_EQ(Winner(allowing), "graph:1");
  }

  Engine& fast_ = Add("graph:1", 10);
  Engine& plain_ = Add("graph:2", 20);
};

TEST_F(Filters, NonfusedWinogradObeysItsSetting) {
  fast_.traits.winograd_nonfused = true;
  ExpectSwitch({}, {{"winograd_nonfused", "false"}}, "winograd_nonfused is off");
}

TEST_F(Filters, NondeterministicEnginesRunUnlessDeterminismIsAskedFor) {
  fast_.traits.nondeterministic = true;
  ExpectSwitch({}, {{"deterministic", "true"}}, "not deterministic");
}

TEST_F(Filters, TensorCoresObeyTheirSetting) {
  Pose("dtype=float16");
  fast_.traits.tensor_ops = true;
  ExpectSwitch({{"allow_tf32", "false"}}, {{"tensor_ops", "false"}}, "tensor_ops is off");
}

TEST_F(Filters, TensorCoresForFloat32NeedTf32) {
  fast_.traits.tensor_ops = true;
  ExpectSwitch({}, {{"allow_tf32", "false"}}, "TF32");
}

TEST_F(Filters, DownConvertedInputsMustBeAskedFor) {
  fast_.traits.down_converts = true;
  ExpectSwitch({{"reduced_precision", "true"}}, {}, "down-converts");
}

TEST_F(Filters, ReducedPrecisionReductionMustBeAskedFor) {
  fast_.traits.reduced_reduction = true;
  ExpectSwitch({{"reduced_precision", "true"}}, {}, "below the accumulator's precision");
}

TEST_F(Filters, RuntimeCompilationObeysItsSetting) {
  fast_.traits.runtime_compiled = true;
  ExpectSwitch({}, {{"runtime_fusion", "false"}}, "runtime_fusion is off");
}

TEST_F(Filters, ASettingOverridesTheVersionsDefault) {
  environment.cudnn = {8, 3, 0};
  fast_.traits.runtime_compiled = true;
  ExpectSwitch({{"runtime_fusion", "true"}}, {}, "runtime_fusion is off");
}

TEST_F(Filters, TheWorkspaceLimitIsInclusiveAndAPlanOverItNeverRuns) {
  fast_.workspace_bytes = (1 << 20) + 1;
  plain_.workspace_bytes = 1 << 20;
  const Report report = Choose({{"workspace_limit_mb", "1"}});
  EXPECT_EQ(report.chosen()->id, "graph:2");
  EXPECT_THAT(Fate(report, "graph:1"), HasSubstr("workspace_limit_mb=1"));
  EXPECT_EQ(fast_.runs, 0);
}

TEST_F(Filters, ABackendThatIsLeftOutIsNotEvenAsked) {
  Add("classic:0", 30);
  on_list = [](const std::string& backend, const Query&) { EXPECT_EQ(backend, "classic"); };
  const Report report = Choose({{"backends", "classic"}});
  EXPECT_EQ(report.chosen()->id, "classic:0");
  EXPECT_EQ(Fate(report, "graph:*"), "filtered: backends leaves it out");
}

TEST_F(Filters, BackendsAreToldWhatTheSettingsAllow) {
  Query seen;
  on_list = [&](const std::string&, const Query& query) { seen = query; };
  Choose({{"heuristic_mode", "b"}, {"allow_tf32", "false"}, {"workspace_limit_mb", "3"}});
  EXPECT_EQ(seen.mode, HeuristicMode::kB);
  EXPECT_FALSE(seen.tensor_ops);
  EXPECT_EQ(seen.workspace_limit, 3 << 20);
  EXPECT_FALSE(seen.may_time);
  Add("classic:7", 10);
  Choose({{"backends", "classic"}});
  EXPECT_TRUE(seen.may_time);
}

constexpr const char* kSmall = "n=1 c=1 k=1 size=8x8 filter=3x3";

bool Passes(const Version& cudnn, const std::string& backend, bool Traits::*trait,
            const std::string& problem = kSmall) {
  Candidate candidate = ScriptedCandidate({backend, "1"}, Problem::Parse(problem));
  Environment environment;
  environment.cudnn = cudnn;
  candidate.traits.*trait = true;
  return !FilterReason(candidate, Settings::Defaults(), environment);
}

TEST(VersionGates, TensorOpsNeedMoreThan7_0) {
  EXPECT_FALSE(Passes({7, 0, 0}, "classic", &Traits::tensor_ops));
  EXPECT_TRUE(Passes({7, 0, 1}, "classic", &Traits::tensor_ops));
}

TEST(VersionGates, NonfusedWinogradIsGuardedBySizeBefore7) {
  // ceil(n / 16) * 1024 * 512 * 512 * 4 reaches 2^31 at n = 17.
  const auto passes = [](const Version& cudnn, const std::string& keys) {
    return Passes(cudnn, "classic", &Traits::winograd_nonfused, keys + " size=512x512 filter=3");
  };
  EXPECT_TRUE(passes({6, 0, 21}, "n=16 c=1 k=1024 stride=8"));
  EXPECT_FALSE(passes({6, 0, 21}, "n=17 c=1 k=1024 stride=8"));
  EXPECT_TRUE(passes({6, 0, 21}, "n=1 c=2047 k=1"));
  EXPECT_FALSE(passes({6, 0, 21}, "n=1 c=2048 k=1"));
  EXPECT_TRUE(passes({7, 0, 0}, "n=1 c=2048 k=1"));
}

TEST(VersionGates, TheGraphBackendNeeds8_2) {
  EXPECT_FALSE(Passes({8, 1, 9}, "graph", &Traits::closed_source));
  EXPECT_TRUE(Passes({8, 2, 0}, "graph", &Traits::closed_source));
}

TEST(VersionGates, RuntimeFusionNeeds8_4) {
  EXPECT_FALSE(Passes({8, 3, 9}, "graph", &Traits::runtime_compiled));
  EXPECT_TRUE(Passes({8, 4, 0}, "graph", &Traits::runtime_compiled));
}

TEST(VersionGates, TensorsBeyond32BitCountsNeed9_3) {
  const std::string large = "n=2 c=1 k=1024 size=1024x1024 filter=1";
  EXPECT_TRUE(
      Passes({9, 2, 9}, "graph", &Traits::closed_source, "n=1 c=1 k=1 size=2147483647 filter=1"));
  EXPECT_FALSE(Passes({9, 2, 9}, "graph", &Traits::closed_source, large));
  EXPECT_TRUE(Passes({9, 3, 0}, "graph", &Traits::closed_source, large));
  EXPECT_TRUE(Passes({9, 19, 0}, "graph", &Traits::closed_source, large));
}

TEST(VersionGates, BothWaysOfPackingAVersionAreRead) {
  EXPECT_EQ(UnpackVersion(7604), (Version{7, 6, 4}));
  EXPECT_EQ(UnpackVersion(11402), (Version{11, 4, 2}));
  EXPECT_EQ(UnpackVersion(91900), (Version{9, 19, 0}));
  EXPECT_EQ(UnpackVersion(130100), (Version{13, 1, 0}));
}

}  // namespace
}  // namespace tvm_cudnn
