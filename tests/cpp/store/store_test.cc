#include "tvm_cudnn/store.h"

#include <atomic>
#include <future>

#include "deciding.h"
#include "store/store.h"

namespace tvm_cudnn {
namespace {

namespace fs = std::filesystem;

class Storing : public Deciding {
 protected:
  std::string Entry() const { return FilesIn(store_).at(0); }

  Engine& slow_ = Add("graph:1:k2=0", 20);
  Engine& fast_ = Add("graph:1:k2=4", 10);
};

TEST_F(Storing, ASecondProcessListsAndTimesNothingAndBuildsOnePlan) {
  EXPECT_TRUE(Choose().in_store);
  timings = fast_.runs = 0;
  on_list = [](const std::string&, const Query&) { ADD_FAILURE() << "it listed candidates"; };
  const Report report = Choose();
  EXPECT_EQ(report.source, Source::kStored);
  EXPECT_EQ(report.chosen()->time_us, 10);
  EXPECT_EQ(report.plans_built, 1);
  EXPECT_EQ(timings + fast_.runs, 0);
}

TEST_F(Storing, HoldsTheEngineKnobsAndCompiledKernelNotAListPosition) {
  fast_.compiled = "{\"cubin\": \"a\\b\n\"}";
  Choose();
  engines.reverse();
  EXPECT_EQ(Winner(), "graph:1:k2=4");
  EXPECT_EQ(fast_.built_from, fast_.compiled);
}

TEST_F(Storing, EachPartOfTheKeyMakesANewEntryAndLeavesTheOthersAlone) {
  Choose();
  const std::string first = Entry();
  const std::string content = ReadFile(first);
  SettingValues settings;
  const std::vector<std::function<void()>> changes = {
      [&] { Pose("n=3"); },
      [&] { Pose("epilogue=relu"); },
      [&] { settings["allow_tf32"] = "false"; },
      [&] { environment.device = "Another GPU"; },
      [&] { environment.sm_count = 114; },
      [&] { ++environment.cuda[1]; },
      [&] { ++environment.cudnn[2]; },
      [&] { ++environment.cublas[2]; },
      [&] { ++environment.kernels; },
  };
  for (const auto& change : changes) {
    change();
    EXPECT_EQ(StandardErrorOf([&] { EXPECT_EQ(Choose(settings).source, Source::kTuned); }), "");
  }
  EXPECT_EQ(FilesIn(store_).size(), changes.size() + 1);
  EXPECT_EQ(ReadFile(first), content);
}

TEST_F(Storing, AReaderNeverSeesAPartOfAnEntry) {
  const Report report = Choose();
  const Store store(PolicyOf({})->settings);
  const auto write = [&] {
    for (int i = 0; i < 10; ++i) store.Save(report, std::string(50000 + i, 'k'));
  };
  auto one = std::async(std::launch::async, write);
  auto other = std::async(std::launch::async, write);
  do {
    EXPECT_TRUE(store.Load(report.problem, environment));
  } while (one.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
  other.get();
  EXPECT_EQ(FilesIn(store_).size(), 1U);
}

TEST_F(Storing, ACorruptEntryIsAMissWithAWarningAndIsReplaced) {
  Choose();
  const std::string good = ReadFile(Entry());
  std::string edited = good;
  edited.replace(edited.find("k2=4"), 4, "k2=0");
  for (const std::string& bad : {std::string(), good.substr(0, good.size() / 2), edited,
                                 std::string(100, '\0'), std::string("[]")}) {
    WriteFile(Entry(), bad);
    EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(Choose().source, Source::kTuned); }),
                AllOf(HasSubstr("warning: ignoring"), HasSubstr(Entry())));
    EXPECT_EQ(ReadFile(Entry()), good);
  }
}

TEST_F(Storing, NoFlippedBitGivesAnotherEntryOrACrash) {
  Choose();
  const std::string good = ReadFile(Entry());
  const std::string expected = ReadEntry(Entry()).report.ToJson();
  for (size_t i = 0; i < good.size(); ++i) {
    std::string bad = good;
    bad[i] = static_cast<char>(bad[i] ^ (1 << i % 8));
    WriteFile(Entry(), bad);
    const StoredFile file = ListStore(store_).at(0);
    EXPECT_TRUE(file.report ? file.report->ToJson() == expected : !file.error.empty()) << bad;
  }
}

TEST_F(Storing, AnEntryUnderAnotherKeysNameIsAMiss) {
  Choose();
  const std::string other = ReadFile(Entry());
  ClearStore(store_);
  Pose("n=3");
  Choose();
  WriteFile(Entry(), other);
  EXPECT_THAT(StandardErrorOf([&] { Choose(); }), HasSubstr("another key"));
}

TEST_F(Storing, APlanThatNoLongerBuildsIsAMissWithAWarning) {
  Choose();
  fast_.on_build = [] { throw RuntimeError("unsupported"); };
  Add("graph:2", 15);
  EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(Winner(), "graph:2"); }), HasSubstr("stale"));
  EXPECT_EQ(Choose().source, Source::kStored);
}

TEST_F(Storing, TheWorkspaceLimitHoldsForAStoredPlan) {
  const SettingValues limit = {{"workspace_limit_mb", "1"}};
  Choose(limit);
  fast_.workspace_bytes = 2 << 20;
  EXPECT_EQ(Winner(limit), "graph:1:k2=0");
}

TEST_F(Storing, AChoiceUnderMemoryPressureIsNotStored) {
  fast_.workspace_bytes = 2 << 20;
  largest_allocation = 1 << 20;
  EXPECT_EQ(Winner(), "graph:1:k2=0");
  largest_allocation = 0;
  EXPECT_ERROR(OutOfMemory, Choose(), "verify=false");
  EXPECT_EQ(Winner({{"verify", "false"}}), "graph:1:k2=0");
  EXPECT_THAT(FilesIn(store_), IsEmpty());
}

TEST_F(Storing, ABackendTooShortOfMemoryToSearchListsWithoutTiming) {
  on_list = [](const std::string&, const Query& query) {
    if (query.may_time) throw OutOfMemory("no room");
  };
  Add("classic:0", 10);
  EXPECT_EQ(Winner({{"backends", "classic"}}), "classic:0");
  EXPECT_THAT(FilesIn(store_), IsEmpty());
}

TEST_F(Storing, AnUnwritableFolderIsOnlyAWarning) {
  WriteFile(store_, "a file, which not even root can use as a folder");
  EXPECT_THAT(StandardErrorOf([&] { EXPECT_FALSE(Choose().in_store); }), HasSubstr("plan_dir"));
}

TEST_F(Storing, ReadOnlyReadsButDoesNotWriteAndOffDoesNeither) {
  const SettingValues read_only = {{"plan_store", "read_only"}};
  const SettingValues off = {{"plan_store", "off"}};
  Choose(read_only);
  Choose(off);
  EXPECT_FALSE(fs::exists(store_));
  Choose();
  EXPECT_EQ(Choose(read_only).source, Source::kStored);
  EXPECT_EQ(Choose(off).source, Source::kTuned);
}

TEST_F(Storing, RequireNeverTunes) {
  const SettingValues require = {{"plan_store", "require"}};
  EXPECT_ERROR(RuntimeError, Choose(require), request_.problem.ToString());
  EXPECT_EQ(fast_.builds, 0);
  Choose();
  timings = 0;
  EXPECT_EQ(Winner(require), "graph:1:k2=4");
  fast_.on_build = slow_.on_build = [] { throw RuntimeError("unsupported"); };
  Add("graph:2", 15);
  EXPECT_ERROR(RuntimeError, Choose(require), "unsupported");
  EXPECT_EQ(timings, 0);
}

TEST_F(Storing, AnotherReleasesEntryNeitherChangesNorStopsAnExport) {
  Choose();
  std::string future = Entry();
  future.replace(future.rfind("v1"), 2, "v2");
  WriteFile(future, R"({"format": 2})");
  EXPECT_EQ(StandardErrorOf([&] { Choose(); }), "");
  EXPECT_EQ(ExportStore(store_, folder_ / "export"), 1);
  EXPECT_EQ(ReadFile(future), R"({"format": 2})");
}

TEST_F(Storing, MergingKeepsOwnPlansAndTheMarksOfBoth) {
  const std::string other = store_;
  Choose();
  Store(PolicyOf({})->settings).MarkFault(request_.problem, environment, "graph:8");
  store_ = folder_ / "own";
  slow_.time_us = 1;
  Choose();
  const Store own(PolicyOf({})->settings);
  own.MarkFault(request_.problem, environment, "graph:9");
  EXPECT_EQ(MergeStore(other, store_), 1);
  EXPECT_EQ(Winner(), "graph:1:k2=0");
  EXPECT_THAT(own.FaultedPlans(request_.problem, environment), ElementsAre("graph:8", "graph:9"));
}

}  // namespace
}  // namespace tvm_cudnn
