// Workers that share a store or a GPU, and that are forked, killed or stopped.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "deciding.h"
#include "host_tensor.h"
#include "plan/timing_turn.h"
#include "store/store.h"
#include "support/text.h"
#include "tvm_cudnn/store.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The child exits with 0 unless an expectation fails. One that hangs dies of its alarm.
pid_t Fork(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  alarm(50);
  EXPECT_NO_THROW(body());
  std::fflush(stdout);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

int StatusOf(pid_t child, int options = 0) {
  int status = -1;
  waitpid(child, &status, options);
  return status;
}

class Workers : public Deciding {
 protected:
  struct Counters {
    std::atomic<int> tuned, timing, overlaps;
  };

  Workers() { identity = Concat("scripted-", getpid()); }
  ~Workers() override { munmap(shared_, sizeof(Counters)); }

  static void InProcesses(int count, const std::function<void(int)>& body) {
    std::vector<pid_t> children(count);
    for (int i = 0; i < count; ++i) children[i] = Fork([&] { body(i); });
    for (const pid_t child : children) EXPECT_EQ(StatusOf(child), 0);
  }

  Engine& slow_ = Add("graph:1", 20);
  Engine& fast_ = Add("graph:2", 10);
  Counters* shared_ = new (mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Counters{};
};

TEST_F(Workers, ThatShareAStoreTuneEachProblemOnceBetweenThem) {
  fast_.on_build = [] { std::this_thread::sleep_for(50ms); };
  InProcesses(4, [&](int worker) {
    for (int i = 0; i < 3; ++i) {
      request_.problem.n = 1 + (worker / 2 + i) % 3;
      const Report report = Choose();
      EXPECT_EQ(report.chosen()->id, "graph:2");
      if (report.source == Source::kTuned) ++shared_->tuned;
    }
  });
  EXPECT_EQ(shared_->tuned, 3);
  EXPECT_EQ(FilesIn(store_).size(), 3U);
}

TEST_F(Workers, ThatShareAGpuTakeTurnsToTime) {
  fast_.before_run = [&](const Call&) {
    if (++shared_->timing > 1) ++shared_->overlaps;
    std::this_thread::sleep_for(1ms);
    --shared_->timing;
  };
  InProcesses(4, [&](int /*worker*/) { EXPECT_EQ(FreshWinner({{"verify", "false"}}), "graph:2"); });
  EXPECT_EQ(shared_->overlaps, 0);
}

TEST_F(Workers, WaitingForATurnLeavesTheBudgetWhole) {
  const Platform platform = MakePlatform();
  pid_t child = 0;
  {
    const FileLock turn = TakeTurnToTime(*platform.device);
    child = Fork([&] { EXPECT_EQ(Choose({{"tuning_budget_ms", "1000"}}).plans_timed, 2); });
    std::this_thread::sleep_for(1500ms);
  }
  EXPECT_EQ(StatusOf(child), 0);
}

TEST_F(Workers, ThatOnlyReadOrAreCapturingWaitForNoLock) {
  const Store store(PolicyOf({})->settings);
  const FileLock lock = store.Lock(request_.problem, environment);
  ASSERT_EQ(FilesIn(store_).size(), 1U);
  InProcesses(2, [&](int worker) {
    request_.may_time = worker == 0;
    Choose({{"plan_store", worker == 0 ? "read_only" : "read_write"}});
  });
}

TEST_F(Workers, ALockOfAStoppedProcessIsTakenOverAndStaysWithItsNewHolder) {
  const std::string path = folder_ / "lock";
  const pid_t child = Fork([&] {
    const FileLock lock(path, 0ms);
    raise(SIGSTOP);
  });
  ASSERT_TRUE(WIFSTOPPED(StatusOf(child, WUNTRACED)));
  {
    const auto start = std::chrono::steady_clock::now();
    const FileLock lock(path, 100ms);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 100ms);
    kill(child, SIGCONT);
    EXPECT_EQ(StatusOf(child), 0);
    EXPECT_TRUE(fs::exists(path));
  }
  EXPECT_FALSE(fs::exists(path));
}

TEST_F(Workers, OneThatIsKilledWhileTimingLeavesNoLockStuck) {
  StatusOf(Fork([&] {
    fast_.before_run = [](const Call&) { raise(SIGKILL); };
    Choose();
  }));
  EXPECT_THAT(FilesIn(store_), ElementsAre(testing::EndsWith(".lock")));
  EXPECT_THAT(ListStore(store_), IsEmpty());
  InProcesses(1, [&](int /*worker*/) {
    alarm(15);  // Less than any lock's patience.
    EXPECT_TRUE(Choose().in_store);
  });
  EXPECT_THAT(FilesIn(store_), ElementsAre(testing::EndsWith(".json")));
}

// A limit on the size of files cuts a write short, as a full disk does.
TEST_F(Workers, AKillOrAFullDiskDuringAWriteLosesNoEntry) {
  const Report report = Choose();
  const std::string entry = FilesIn(store_).at(0);
  const std::string content = ReadFile(entry);
  const auto overwrite = [&](void (*on_limit)(int)) {
    const rlimit limit{4096, 4096};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, on_limit);
    EXPECT_THAT(
        StandardErrorOf([&] {
          EXPECT_FALSE(Store(PolicyOf({})->settings).Save(report, std::string(100000, 'k')));
        }),
        HasSubstr("warning: cannot write"));
  };
  EXPECT_EQ(StatusOf(Fork([&] { overwrite(SIG_IGN); })), 0);
  EXPECT_THAT(FilesIn(store_), ElementsAre(entry));
  EXPECT_EQ(StatusOf(Fork([&] { overwrite([](int) { raise(SIGKILL); }); })), SIGKILL);
  EXPECT_EQ(FilesIn(store_).size(), 2U);
  EXPECT_EQ(ReadFile(entry), content);
  EXPECT_EQ(Choose().source, Source::kStored);
  EXPECT_EQ(ExportStore(store_, folder_ / "export"), 1);
  WriteFile(entry + ".backup", "the user's own");
  EXPECT_EQ(ClearStore(store_), 1);
  EXPECT_THAT(FilesIn(store_), ElementsAre(entry + ".backup"));
}

TEST_F(Workers, TheStoreIsPrivateWhateverTheUmask) {
  const mode_t before = umask(0);
  Choose();
  umask(before);
  EXPECT_EQ(fs::status(store_).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(FilesIn(store_).at(0)).permissions(), fs::perms(0600));
}

TEST_F(Workers, APipeInPlaceOfAnEntryIsAMiss) {
  Choose();
  const std::string entry = FilesIn(store_).at(0);
  fs::remove(entry);
  ASSERT_EQ(mkfifo(entry.c_str(), 0600), 0);
  InProcesses(1, [&](int /*worker*/) {
    EXPECT_THAT(StandardErrorOf([&] { Choose(); }), HasSubstr("not a regular file"));
  });
}

class Lifetime : public testing::Test {
 protected:
  static bool Convolves() {
    const ScopedSettings no_store(SettingValues{{"plan_store", "off"}});
    HostTensor x({1, 2, 3, 3});
    HostTensor y({1, 1, 1, 1});
    x.Randomize();
    Forward("", {&x.dl, &x.dl, &y.dl});
    return y.Values() == Convolve(x, x);
  }
};

TEST_F(Lifetime, AForkedChildKeepsTheSettingsAndGoesOnOnTheCpu) {
  ASSERT_TRUE(Convolves());
  const ScopedSettings scope(SettingValues{{"workspace_limit_mb", "7"}});
  const pid_t child = Fork([] {
    EXPECT_THAT(Reports(), IsEmpty());
    EXPECT_TRUE(Convolves());
    EXPECT_EQ(CurrentSettings().at("workspace_limit_mb"), "7");
  });
  EXPECT_EQ(StatusOf(child), 0);
}

TEST_F(Lifetime, AnyThreadMayExitAndAnExitHandlerMayStillConvolve) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto serve_and_exit = [] {
    std::atexit([] { std::fputs(Convolves() ? "right" : "wrong", stderr); });
    std::thread([] { std::exit(Convolves() ? 0 : 1); }).join();
  };
  EXPECT_EXIT(serve_and_exit(), testing::ExitedWithCode(0), "right");
}

}  // namespace
}  // namespace tvm_cudnn
