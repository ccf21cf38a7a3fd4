// What becomes of a stored search that was cut short, or that an upgrade has outdated.
#include <thread>

#include "deciding.h"
#include "store/store_file.h"
#include "support/interrupt.h"
#include "support/json.h"
#include "support/text.h"
#include "tvm_cudnn/store.h"

namespace tvm_cudnn {
namespace {

class CutShort : public Deciding {
 protected:
  void SetUp() override {
    first_.before_run = [](const Call&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    };
    ASSERT_EQ(Winner(small_), "graph:1");
    first_.before_run = [](const Call&) {};
  }

  // Rewrites the entry without the members that the first release did not have.
  void MakeReleased() const {
    const std::string path = FilesIn(store_).at(0);
    auto body = json::Member(json::Parse(ReadFile(path)), "entry").cast<json::Object>();
    body.erase("finished");
    body.erase("search");
    const json::Object file = {
        {"format", 1}, {"checksum", Digest(json::Compact(body))}, {"entry", body}};
    WriteFile(path, json::Compact(file));
  }

  const SettingValues small_ = {{"tuning_budget_ms", "20"}};
  Engine& first_ = Add("graph:1", 20);
  Engine& skipped_ = Add("graph:2", 10);
};

TEST_F(CutShort, TheSameBudgetTakesItAsItIs) {
  const Report report = Choose(small_);
  EXPECT_EQ(report.source, Source::kStored);
  EXPECT_FALSE(report.finished);
  EXPECT_EQ(skipped_.runs, 0);
}

TEST_F(CutShort, ALargerBudgetFinishesItOnce) {
  const Report resumed = Choose();
  EXPECT_EQ(resumed.chosen()->id, "graph:2");
  EXPECT_TRUE(resumed.finished);
  EXPECT_EQ(Choose({{"tuning_budget_ms", "9000"}}).source, Source::kStored);
}

TEST_F(CutShort, TuneFinishesItUnderAnyBudget) {
  request_.resume = true;
  EXPECT_EQ(Winner(small_), "graph:2");
}

TEST_F(CutShort, AStoreThatIsNotWrittenServesItsWinner) {
  for (const char* mode : {"require", "read_only"}) {
    EXPECT_EQ(Winner({{"plan_store", mode}}), "graph:1");
  }
  EXPECT_EQ(skipped_.runs, 0);
}

TEST_F(CutShort, AReleasedEntryIsUnfinishedOnlyIfItListsSkippedCandidates) {
  MakeReleased();
  EXPECT_EQ(Choose().source, Source::kTuned);
  MakeReleased();
  EXPECT_EQ(Choose().source, Source::kStored);
}

class Upgraded : public Deciding {
 protected:
  void SetUp() override {
    ours_.compiled = "old";
    ASSERT_EQ(Winner(), "kernels:dense");
    versions["kernels"] = "new";
    ours_.compiled = "new";
    ours_.runs = far_behind_.runs = timings = 0;
  }

  void Remove(const Engine& gone) {
    engines.remove_if([&](const Engine& engine) { return &engine == &gone; });
  }

  const SettingValues require_ = {{"plan_store", "require"}};
  Engine& ours_ = Add("kernels:dense", 10);
  Engine& runner_up_ = Add("graph:1", 20);
  Engine& far_behind_ = Add("graph:2", 90);
};

TEST_F(Upgraded, AWritableStoreRacesTheChangedBackendOnceUnderTheSameKey) {
  Add("kernels:grouped", 5);
  EXPECT_EQ(Winner(), "kernels:grouped");
  EXPECT_EQ(far_behind_.runs, 0);
  EXPECT_EQ(Choose().source, Source::kStored);
  EXPECT_EQ(FilesIn(store_).size(), 1U);
}

TEST_F(Upgraded, AKernelThatBecameSlowerLosesToTheRunnerUp) {
  ours_.time_us = 30;
  EXPECT_EQ(Winner(), "graph:1");
}

TEST_F(Upgraded, AStoreThatIsNotWrittenKeepsItsWinnerAndVerifiesIt) {
  Add("kernels:grouped", 5);
  const std::string before = ReadFile(FilesIn(store_).at(0));
  for (const char* mode : {"require", "read_only"}) {
    ours_.runs = 0;
    EXPECT_EQ(Winner({{"plan_store", mode}}), "kernels:dense");
    EXPECT_GT(ours_.runs, 0);
    EXPECT_EQ(ours_.built_from, "");
  }
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(ReadFile(FilesIn(store_).at(0)), before);
}

TEST_F(Upgraded, WithoutTuningTheWinnerIsCompiledOnceAndStored) {
  Choose({{"autotune", "false"}});
  ours_.runs = 0;
  Choose({{"autotune", "false"}});
  EXPECT_EQ(ours_.built_from, "new");
  EXPECT_EQ(ours_.runs, 0);
}

TEST_F(Upgraded, AWinnerThatBecameWrongGivesWay) {
  ours_.after_run = [](const Call& call) { *static_cast<float*>(call.operands[Role::kY]) += 9; };
  EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(Winner(require_), "graph:1"); }),
              HasSubstr("kernels:dense"));
}

TEST_F(Upgraded, AVariantThatIsGoneGivesWayToItsSuccessorOrElseTheRunnerUp) {
  Remove(ours_);
  StandardErrorOf([&] { EXPECT_EQ(Winner(require_), "graph:1"); });
  const Engine& next = Add("kernels:grouped", 50);
  successors["kernels:dense"] = "kernels:grouped";
  EXPECT_EQ(Winner(require_), "kernels:grouped");
  EXPECT_GT(next.runs, 0);
  StandardErrorOf([&] { EXPECT_EQ(Winner({{"plan", "kernels:dense"}}), "kernels:grouped"); });
}

TEST_F(Upgraded, RequireTellsAnUnreadableStoreFromAMissingPlan) {
  WriteFile(FilesIn(store_).at(0), "{");
  EXPECT_ERROR(RuntimeError, Choose(require_), "the store cannot be read");
  store_ = FilesIn(store_).at(0) + "/plans";
  EXPECT_ERROR(RuntimeError, Choose(require_), "Not a directory");
  store_ = folder_ / "nowhere";
  EXPECT_ERROR(RuntimeError, Choose(require_), "does not exist");
}

TEST_F(Deciding, AnInterruptStopsTheSearchBetweenCandidatesAndStoresNothing) {
  Add("graph:1", 20).before_run = [](const Call&) { InterruptAllThreads(true); };
  const Engine& later = Add("graph:2", 10);
  EXPECT_THROW(Choose(), Interrupted);
  InterruptAllThreads(false);
  EXPECT_EQ(later.runs, 0);
  EXPECT_THAT(ListStore(store_), IsEmpty());
}

}  // namespace
}  // namespace tvm_cudnn
