#include "deciding.h"

namespace tvm_cudnn {
namespace {

using Search = Deciding;

TEST_F(Search, ACandidateThatCannotBeBuiltOrRunIsSkippedWithItsReason) {
  Add("graph:1", 1).on_build = [] { throw RuntimeError("no workspace size"); };
  Add("graph:2", 1).before_run = [](const Call&) { throw RuntimeError("launch failed"); };
  Engine& unlisted = Add("classic:3", 1);
  unlisted.listing_failure = "not supported";
  Add("classic:4", 50);
  const Report report = Choose();
  EXPECT_EQ(report.chosen()->id, "classic:4");
  EXPECT_EQ(Fate(report, "graph:1"), "failed: no workspace size");
  EXPECT_EQ(Fate(report, "graph:2"), "failed: launch failed");
  EXPECT_EQ(Fate(report, "classic:3"), "failed: not supported");
  EXPECT_EQ(unlisted.builds, 0);
}

TEST_F(Search, TheRestOfALibrarysListIsBuiltOnlyIfItsFirstFewComeNear) {
  Engine& ours = Add("kernels:1", 10);
  for (int i = 0; i < 9; ++i) Add(Concat("graph:", i), i < 8 ? 20 : 5).traits.closed_source = true;
  const Report report = Choose({{"plan_store", "off"}});
  EXPECT_THAT(Fate(report, "graph:8"), HasSubstr("far behind"));
  EXPECT_EQ(report.plans_built, 9);
  EXPECT_TRUE(report.finished);
  ours.time_us = 19;
  EXPECT_EQ(FreshWinner(), "graph:8");
}

TEST_F(Search, ALaterVariantIsCompiledOnlyIfItsEstimateComesNearTheBestTime) {
  Engine& first = Add("kernels:a:tile=0", 10);
  first.estimate_us = 10;
  for (int i = 1; i < 3; ++i) Add(Concat("kernels:a:tile=", i), 30).estimate_us = 10 + i;
  Add("kernels:a:tile=3", 5).estimate_us = 15;
  Engine& other_family = Add("kernels:b", 30);
  other_family.estimate_us = 20;
  const Report report = Choose({{"plan_store", "off"}});
  EXPECT_THAT(Fate(report, "kernels:a:tile=3"), HasSubstr("its estimate is behind"));
  EXPECT_EQ(report.plans_built, 4);
  EXPECT_EQ(other_family.builds, 1);
  EXPECT_TRUE(report.finished);
  first.time_us = 14;
  EXPECT_EQ(FreshWinner(), "kernels:a:tile=3");
}

TEST_F(Search, AnEngineIsCompiledOnlyIfItsBackendComesNear) {
  Engine& ours = Add("kernels:1", 10);
  Add("graph:1", 20);
  Engine& compiled = Add("graph:2", 5);
  compiled.traits.runtime_compiled = true;
  EXPECT_EQ(FreshWinner(), "kernels:1");
  EXPECT_EQ(compiled.builds, 0);
  ours.time_us = 18;
  EXPECT_EQ(FreshWinner(), "graph:2");
}

TEST_F(Search, ABackendThatCannotListDoesNotStopTheOthers) {
  Add("classic:0", 10);
  on_list = [](const std::string& backend, const Query&) {
    if (backend == "graph") throw RuntimeError("bad graph");
    if (backend == "kernels") throw OutOfMemory("no room");
  };
  const Report report = Choose();
  EXPECT_EQ(report.chosen()->id, "classic:0");
  EXPECT_EQ(Fate(report, "graph:*"), "failed: bad graph");
  EXPECT_EQ(Fate(report, "kernels:*"), "failed: no room");
  EXPECT_FALSE(report.in_store);
}

TEST_F(Search, TheFallbackListIsTriedOnlyWhenNoHeuristicCandidateWorks) {
  Engine& heuristic = Add("graph:1", 50);
  Add("graph:2", 10).tier = Tier::kFallback;
  EXPECT_EQ(Fate(Choose({{"plan_store", "off"}}), "graph:2"), "not listed");
  heuristic.on_build = [] { throw RuntimeError("unsupported"); };
  EXPECT_EQ(FreshWinner(), "graph:2");
  EXPECT_EQ(FreshWinner({{"autotune", "false"}}), "graph:2");
}

TEST_F(Search, WithNoPlanTheErrorHasTheProblemAndEveryReason) {
  Add("graph:1", 1).on_build = [] { throw RuntimeError("unsupported"); };
  Add("classic:2", 1).traits.down_converts = true;
  EXPECT_THAT(MessageOf<RuntimeError>([&] { Choose(); }),
              AllOf(HasSubstr(request_.problem.ToString()), HasSubstr("graph:1  (unsupported)"),
                    HasSubstr("classic:2  (down-converts")));
  EXPECT_THAT(FilesIn(store_), IsEmpty());
}

TEST_F(Search, TheUnfusedFormCompetesUnlessRewritesAreOff) {
  Pose("epilogue=bias+relu");
  Engine& fused = Add("graph:1", 50);
  Add("classic:0", 10).fuses = false;
  EXPECT_EQ(FreshWinner(), "unfuse/classic:0");
  EXPECT_EQ(FreshWinner({{"rewrites", "false"}}), "graph:1");
  fused.on_build = [] { throw RuntimeError("unsupported"); };
  EXPECT_EQ(FreshWinner({{"rewrites", "false"}}), "unfuse/classic:0");
}

class Untuned : public Deciding {
 protected:
  const SettingValues untuned_ = {{"autotune", "false"}};
};

TEST_F(Untuned, TakesTheFirstThatWorksInBackendOrderAndStoresNothing) {
  Engine& classic = Add("classic:0", 1);
  Add("graph:9", 30).on_build = [] { throw RuntimeError("unsupported"); };
  Add("graph:7", 20);
  Add("graph:3", 10);
  const Report report = Choose(untuned_);
  EXPECT_EQ(report.chosen()->id, "graph:7");
  EXPECT_EQ(report.source, Source::kUntuned);
  EXPECT_TRUE(report.chosen()->verified);
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(classic.builds, 0);
  EXPECT_THAT(FilesIn(store_), IsEmpty());
}

TEST_F(Untuned, PrefersAStoredPlan) {
  Add("graph:1", 20);
  Add("graph:2", 10);
  Choose();
  EXPECT_EQ(Winner(untuned_), "graph:2");
}

TEST_F(Untuned, GroupedEnginesLeadForDepthwiseOnlyWithEqualChannelsAndASmallSquareFilter) {
  Add("graph:1", 10);
  Add("kernels:direct", 10);
  for (const std::string filter : {"1x1", "3x3", "5x5", "7x7"}) {
    Pose("groups=4 size=9x9 filter=" + filter);
    EXPECT_EQ(Winner(untuned_), "graph:1") << filter;
  }
  for (const char* keys : {"filter=2x2", "filter=9x9", "filter=3x5", "filter=3x3 k=8"}) {
    Pose(keys);
    EXPECT_EQ(Winner(untuned_), "kernels:direct") << keys;
  }
  Pose("groups=2");
  EXPECT_EQ(Winner(untuned_), "graph:1");
}

TEST_F(Untuned, AFusedCudnnPlanLeadsExceptForDepthwise) {
  Add("graph:1", 10);
  Pose("epilogue=bias+relu");
  EXPECT_EQ(Winner(untuned_), "graph:1");
  Pose("groups=4");
  EXPECT_EQ(Winner(untuned_), "unfuse/graph:1");
}

class Determinism : public Deciding {
 protected:
  const SettingValues deterministic_ = {{"deterministic", "true"}};
  Engine& first_ = Add("graph:1", 50);
  Engine& faster_ = Add("graph:2", 10);
};

TEST_F(Determinism, TakesTheFirstThatWorksWithoutTiming) {
  on_list = [](const std::string&, const Query& query) { EXPECT_FALSE(query.may_time); };
  Add("classic:0", 10);
  EXPECT_EQ(Winner({{"deterministic", "true"}, {"backends", "classic"}}), "classic:0");
  EXPECT_EQ(Winner(deterministic_), "graph:1");
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(faster_.builds, 0);
}

TEST_F(Determinism, IgnoresAPlanThatTimingChose) {
  EXPECT_EQ(Winner(), "graph:2");
  EXPECT_EQ(Winner(deterministic_), "graph:1");
  EXPECT_EQ(Choose(deterministic_).source, Source::kStored);
}

TEST_F(Determinism, FailsRatherThanSwitchPlansWhenShortOfMemory) {
  first_.workspace_bytes = 2 << 20;
  largest_allocation = 1 << 20;
  EXPECT_ERROR(OutOfMemory, Choose(deterministic_), "does not switch plans");
  EXPECT_EQ(faster_.builds, 0);
  EXPECT_EQ(Winner({{"autotune", "false"}}), "graph:2");
}

TEST_F(Determinism, FailsRatherThanSkipABackendThatCannotListForLackOfMemory) {
  Add("classic:0", 10);
  on_list = [](const std::string& backend, const Query&) {
    if (backend == "graph") throw OutOfMemory("no room");
  };
  EXPECT_ERROR(OutOfMemory, Choose(deterministic_), "no room");
}

class Forcing : public Deciding {
 protected:
  Engine& fastest_ = Add("graph:1", 10);
  Engine& tensor_ = Add("classic:2:tensor_ops=1", 20);
  Engine& scalar_ = Add("classic:2:tensor_ops=0", 30);
};

TEST_F(Forcing, AForcedPlanBeatsAStoredOneAndIsVerified) {
  Choose();
  const Report report = Choose({{"plan", "classic:2:tensor_ops=0"}});
  EXPECT_EQ(report.chosen()->id, "classic:2:tensor_ops=0");
  EXPECT_EQ(report.source, Source::kForced);
  EXPECT_TRUE(report.chosen()->verified);
  EXPECT_EQ(Winner(), "graph:1");
}

TEST_F(Forcing, AForcedPlanThatCannotRunIsAnErrorWithTheReason) {
  const auto force = [&](const char* id) { Choose({{"plan", id}}); };
  fastest_.traits.down_converts = true;
  EXPECT_ERROR(RuntimeError, force("graph:1"), "reduced_precision is off");
  EXPECT_ERROR(RuntimeError, force("graph:99"), "no such engine");
  EXPECT_ERROR(RuntimeError, force("unfuse/graph:1"), "unfuse does not apply");
  EXPECT_ERROR(RuntimeError, force("reference:float64"), "not available on this device");
}

TEST_F(Forcing, TheCallersAlgorithmRunsWithTensorOpsWhereTheyAreAllowed) {
  tensor_.traits.tensor_ops = true;
  request_.algo = 2;
  EXPECT_EQ(Winner(), "classic:2:tensor_ops=1");
  EXPECT_EQ(Winner({{"allow_tf32", "false"}}), "classic:2:tensor_ops=0");
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(Winner({{"honor_algo", "false"}}), "graph:1");
}

TEST_F(Forcing, TheCallersAlgorithmRunsUnfusedIfItCannotFuse) {
  Pose("epilogue=bias+tanh");
  tensor_.fuses = scalar_.fuses = false;
  request_.algo = 2;
  EXPECT_EQ(Winner(), "unfuse/classic:2:tensor_ops=1");
}

TEST_F(Forcing, AnAlgorithmThatIsMissingOrFilteredGivesWayWithAWarning) {
  tensor_.traits.down_converts = scalar_.traits.down_converts = true;
  for (const int algo : {2, 5}) {
    request_.algo = algo;
    EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(Winner(), "graph:1"); }),
                HasSubstr("warning: algo " + std::to_string(algo) + " cannot be used"));
  }
}

}  // namespace
}  // namespace tvm_cudnn
