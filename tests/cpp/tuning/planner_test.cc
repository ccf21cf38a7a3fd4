#include "tuning/planner.h"

#include <future>

#include "deciding.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

class Planning : public Deciding {
 protected:
  Decision Get(SettingValues settings = {}, bool may_time = true) {
    settings.emplace("plan_store", "off");
    return planner_.Get({request_.problem, PolicyOf(settings), std::nullopt, may_time});
  }

  Engine& first_ = Add("graph:1", 20);
  Engine& fastest_ = Add("graph:2", 10);
  Planner planner_{MakePlatform()};
};

TEST_F(Planning, ThreadsThatAskAtOnceShareOneDecision) {
  std::vector<std::future<Decision>> asking(4);
  for (auto& thread : asking) thread = std::async(std::launch::async, [&] { return Get(); });
  for (auto& thread : asking) EXPECT_EQ(thread.get().plan, Get().plan);
  EXPECT_EQ(fastest_.builds, 1);
  EXPECT_EQ(planner_.History().size(), 1U);
}

TEST_F(Planning, ACachedPlanDoesNotOutliveTheSettingsThatAllowedIt) {
  fastest_.traits.tensor_ops = true;
  EXPECT_EQ(Get().report.chosen()->id, "graph:2");
  EXPECT_EQ(Get({{"allow_tf32", "false"}}).report.chosen()->id, "graph:1");
  EXPECT_EQ(Get(Denying(R"({"reason": "bad", "engine": 2})")).report.chosen()->id, "graph:1");
  EXPECT_EQ(Get(Denying(R"({"reason": "bad", "engine": 1})")).report.chosen()->id, "graph:2");
}

TEST_F(Planning, AFailureIsNotRemembered) {
  largest_allocation = 0;
  EXPECT_THROW(Get(), OutOfMemory);
  largest_allocation = 1 << 20;
  EXPECT_EQ(Get().report.chosen()->id, "graph:2");
}

TEST_F(Planning, AFirstCallDuringACaptureIsUntunedAndDoesNotLast) {
  const SettingValues storing = {{"plan_store", "read_write"}};
  EXPECT_EQ(Get(storing, /*may_time=*/false).report.chosen()->id, "graph:1");
  EXPECT_EQ(timings, 0);
  EXPECT_THAT(FilesIn(store_), IsEmpty());
  const Decision tuned = Get(storing);
  EXPECT_EQ(tuned.report.chosen()->id, "graph:2");
  EXPECT_EQ(Get(storing, /*may_time=*/false).plan, tuned.plan);
}

TEST_F(Planning, AFirstCallDuringACaptureTakesAStoredPlan) {
  Choose();
  EXPECT_EQ(Get({{"plan_store", "read_write"}}, /*may_time=*/false).report.chosen()->id, "graph:2");
}

TEST_F(Planning, AlignmentAndStridesNeitherChangeTheEngineNorReachIt) {
  const SettingValues deterministic = {{"deterministic", "true"}};
  first_.before_run = [](const Call& call) {
    for (const Role role : RolesOf(call.problem)) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(call.operands[role]) % kFullAlignment, 0U);
    }
  };
  Get(deterministic);
  for (const char* keys : {"x_align=4", "w_align=8 y_align=4", "x_strides=300x72x12x2"}) {
    Pose(keys);
    const Decision decision = Get(deterministic);
    const auto profiler = planner_.device().OpenProfiler();
    EXPECT_EQ(Verify(*profiler, request_.problem, *decision.plan, {}).mismatch, std::nullopt);
  }
  EXPECT_EQ(planner_.History().size(), 1U);
}

}  // namespace
}  // namespace tvm_cudnn
