#include "deciding.h"
#include "support/text.h"
#include "tuning/planner.h"

namespace tvm_cudnn {
namespace {

class ChangingSizes : public Deciding {
 protected:
  Report At(int64_t width, bool may_borrow = true, const SettingValues& settings = {}) {
    Request request{Problem::Parse(Concat("n=1 c=4 k=4 filter=3x3 size=6x", width)),
                    PolicyOf(settings)};
    request.may_borrow = may_borrow;
    return planner_->Get(request).report;
  }

  // The narrow sizes choose one engine, and the wide ones the other.
  void TuneFiveSizes() {
    for (const int64_t width : {8, 9, 10, 100, 110}) {
      narrow_.time_us = width < 50 ? 10 : 30;
      ASSERT_EQ(At(width).source, Source::kTuned);
    }
    timings = 0;
  }

  Engine& wide_ = Add("graph:1", 20);
  Engine& narrow_ = Add("graph:2", 10);
  std::optional<Planner> planner_{MakePlatform()};
};

TEST_F(ChangingSizes, AFurtherSizeTakesTheNearestOnesPlanVerifiedAndUntimed) {
  TuneFiveSizes();
  for (const auto& [width, id] : {std::pair{12, "graph:2"}, {90, "graph:1"}}) {
    const Report report = At(width);
    EXPECT_EQ(report.source, Source::kBorrowed);
    EXPECT_EQ(report.chosen()->id, id);
    EXPECT_TRUE(report.chosen()->verified);
    EXPECT_FALSE(report.in_store);
  }
  EXPECT_EQ(timings, 0);
}

TEST_F(ChangingSizes, ARequestThatMayNotBorrowTunesAndThenServesAll) {
  TuneFiveSizes();
  EXPECT_EQ(At(12).source, Source::kBorrowed);
  EXPECT_EQ(At(12, /*may_borrow=*/false).source, Source::kTuned);
  EXPECT_EQ(At(12).source, Source::kTuned);
}

TEST_F(ChangingSizes, SizesInTheStoreCountInALaterProcess) {
  TuneFiveSizes();
  planner_.emplace(MakePlatform());
  EXPECT_EQ(At(12).chosen()->id, "graph:2");
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(At(100).source, Source::kStored);
  EXPECT_EQ(At(13, true, {{"allow_tf32", "false"}}).source, Source::kTuned);
  EXPECT_THROW(At(14, true, {{"plan_store", "require"}}), RuntimeError);
}

TEST_F(ChangingSizes, APlanThatDoesNotBuildAtTheNewSizeGivesWayToItsRunnerUp) {
  TuneFiveSizes();
  narrow_.on_build = [] { throw RuntimeError("not at this size"); };
  EXPECT_EQ(At(12).chosen()->id, "graph:1");
}

TEST_F(ChangingSizes, WithoutTuningOnlyALayersFirstSizeMayCompileUnlessItIsDeterministic) {
  std::vector<bool> any_size;
  on_list = [&](const std::string&, const Query& query) { any_size.push_back(query.any_size); };
  for (const int64_t width : {8, 9}) At(width, true, {{"autotune", "false"}});
  for (const int64_t width : {8, 9}) At(width, true, {{"deterministic", "true"}});
  EXPECT_THAT(any_size, testing::ElementsAre(false, true, false, false));
}

}  // namespace
}  // namespace tvm_cudnn
