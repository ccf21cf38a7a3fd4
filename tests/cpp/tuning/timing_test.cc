#include <set>
#include <thread>

#include "deciding.h"

namespace tvm_cudnn {
namespace {

using Timing = Deciding;

TEST_F(Timing, TheFastestOfAllBackendsWinsAndTheRestFollowInOrder) {
  Add("graph:1", 30);
  Add("classic:1", 10).workspace_bytes = 512;
  Add("kernels:direct", 20);
  const Report report = Choose();
  std::vector<std::string> ids;
  ids.reserve(report.candidates.size());
  for (const CandidateReport& candidate : report.candidates) ids.push_back(candidate.id);
  EXPECT_THAT(ids, ElementsAre("classic:1", "kernels:direct", "graph:1"));
  EXPECT_EQ(report.source, Source::kTuned);
  EXPECT_EQ(report.plans_timed, 3);
  EXPECT_THAT(report.ToString(), testing::ContainsRegex("chosen +10.0 +512 B +classic:1"));
  EXPECT_THAT(report.ToString(), testing::ContainsRegex("runner-up +30.0 +0 B +graph:1"));
}

TEST_F(Timing, OnlyTheBestFewAreRepeated) {
  Engine& best = Add("graph:1", 10);
  Engine& close = Add("graph:2", 11);
  Engine& slow = Add("graph:3", 100);
  Choose();
  EXPECT_GT(best.runs, 5 * slow.runs);
  EXPECT_GT(close.runs, 5 * slow.runs);
}

TEST_F(Timing, RepeatsOverruleALuckyScreen) {
  Engine& lucky = Add("graph:1", 90);
  lucky.before_run = [&](const Call&) { clock_us += lucky.runs > 10 ? 20 : 0; };
  Add("graph:2", 100);
  EXPECT_EQ(Winner(), "graph:2");
}

TEST_F(Timing, OneStallDoesNotChangeTheWinner) {
  Add("graph:1", 110);
  Engine& best = Add("graph:2", 100);
  for (int stalled = 1; stalled <= 40; ++stalled) {
    best.runs = 0;
    best.before_run = [&](const Call&) { clock_us += best.runs == stalled ? 5000 : 0; };
    EXPECT_EQ(FreshWinner(), "graph:2") << "with a stall in run " << stalled;
  }
}

TEST_F(Timing, ANearTieGoesToTheSmallerWorkspace) {
  Add("graph:1", 100).workspace_bytes = 4096;
  Engine& lean = Add("graph:2", 100.5);
  EXPECT_EQ(FreshWinner(), "graph:2");
  lean.time_us = 105;
  EXPECT_EQ(FreshWinner(), "graph:1");
}

TEST_F(Timing, ANearTieGoesToClearlyLessHostTimeBeforeLessWorkspace) {
  Add("classic:1", 100).host_us = 60;
  Engine& light = Add("graph:1", 102);
  light.workspace_bytes = 4096;
  light.host_us = 12;
  EXPECT_EQ(FreshWinner(), "graph:1");
  light.host_us = 50;
  EXPECT_EQ(FreshWinner(), "classic:1");
}

TEST_F(Timing, AKernelThatStartsEarlyMustLeadByMoreThanAGraphWouldTakeBack) {
  Engine& library = Add("classic:1", 20);
  Engine& early = Add("graph:1", 19.6);
  EXPECT_EQ(FreshWinner(), "graph:1");
  early.traits.starts_early = true;
  EXPECT_EQ(FreshWinner(), "classic:1");
  early.time_us = 19;
  EXPECT_EQ(FreshWinner(), "graph:1");
  library.time_us = 4;
  early.time_us = 3.6;
  EXPECT_EQ(FreshWinner(), "graph:1");
}

TEST_F(Timing, HostTimeOutweighsNeitherAClearLeadNorALargerGainOnTheDevice) {
  Engine& heavy = Add("classic:1", 10);
  Engine& light = Add("graph:1", 10.5);
  heavy.host_us = 30;
  light.host_us = 12;
  EXPECT_EQ(FreshWinner(), "classic:1");
  heavy.time_us = 2000;
  light.time_us = 2050;
  EXPECT_EQ(FreshWinner(), "classic:1");
}

TEST_F(Timing, FinalistsThatAreBehindOrSlowToEnqueueRunLess) {
  Add("graph:1", 10);
  const Engine& near = Add("graph:2", 10.5);
  const Engine& behind = Add("graph:3", 12);
  Engine& slow = Add("classic:1", 10.5);
  slow.host_us = 200;
  EXPECT_EQ(FreshWinner(), "graph:1");
  EXPECT_LT(2 * behind.runs, near.runs);
  EXPECT_LT(3 * slow.runs, near.runs);
}

TEST_F(Timing, RunsOnRandomData) {
  std::set<float> values;
  Add("graph:1", 10);
  Add("graph:2", 20).before_run = [&](const Call& call) {
    const auto* x = static_cast<const float*>(call.operands[Role::kX]);
    values.insert(x, x + 100);
  };
  Choose();
  EXPECT_GE(values.size(), 90U);
}

TEST_F(Timing, StartsNoCandidateOnceTheBudgetIsSpent) {
  Add("graph:1", 20).before_run = [](const Call&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  };
  Engine& late = Add("graph:2", 10);
  const Report report = Choose({{"tuning_budget_ms", "20"}});
  EXPECT_EQ(report.chosen()->id, "graph:1");
  EXPECT_EQ(Fate(report, "graph:2"), "untried: tuning_budget_ms ran out");
  EXPECT_EQ(late.runs, 0);
}

TEST_F(Timing, WithNoBudgetTheFirstThatWorksRunsAndALaterProcessStillTunes) {
  Add("graph:1", 20);
  Add("graph:2", 10);
  EXPECT_EQ(Winner({{"tuning_budget_ms", "0"}}), "graph:1");
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(Winner(), "graph:2");
}

}  // namespace
}  // namespace tvm_cudnn
