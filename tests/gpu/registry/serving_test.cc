// Threads, eviction, the end of a process, and a GPU that is nearly full.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <thread>

#include "accumulation.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

SettingValues Untuned(const std::string& backends) {
  return {{"backends", backends}, {"autotune", "false"}};
}

class IdlePlan : public Plan {
 public:
  int64_t workspace_bytes() const override { return 0; }
  void Run(const Operands& /*operands*/, void* /*workspace*/, Stream /*stream*/) const override {}
};

using ServingTest = GpuTest;

TEST_F(ServingTest, SixteenThreadsMakeAHundredThousandRightCallsAndTuneEachProblemOnce) {
  constexpr int kThreads = 16;
  constexpr int kRounds = 25;
  constexpr int kBurst = 25;
  const std::vector<std::pair<SettingValues, Filter>> kinds = {
      {{}, Filter::kDilated},
      {Untuned("graph"), Filter::kDilated},
      {Untuned("gemm"), Filter::kPointwise},
      {Untuned("kernels"), Filter::kDepthwise},
      {Accumulation::Unfused(), Filter::kPointwise}};
  ASSERT_EQ(kThreads * kRounds * kinds.size() * kBurst * 2, 100000U);
  std::vector<std::deque<Accumulation>> sums(kThreads);
  unsigned seed = 0;
  for (auto& own : sums) {
    for (const auto& [settings, filter] : kinds) {
      for (const int side : {11, 14}) own.emplace_back(side, seed += 3, settings, filter);
    }
  }
  OnThreads(kThreads, [&](int thread) {
    std::deque<Accumulation>& own = sums[thread];
    cudaStream_t stream = own[0].stream();
    for (size_t turn = thread; turn < thread + kRounds * kinds.size(); ++turn) {
      const size_t first = turn % kinds.size() * 2;
      const ScopedSettings scope(own[first].settings());
      for (int i = 0; i < 2 * kBurst; ++i) own[first + i % 2].Enqueue(stream);
    }
    CheckStatus(cudaStreamSynchronize(stream), "wait");
    for (const Accumulation& sum : own) EXPECT_TRUE(sum.HasRun(kRounds * kBurst));
  });
  const std::vector<Report> reports = Reports();
  for (const int64_t side : {11, 14}) {
    const auto is_its_tuning = [&](const Report& report) {
      return report.source == Source::kTuned && report.problem.in_place &&
             report.problem.size == Dims{side, side} && report.problem.dilation == Dims{2, 2};
    };
    EXPECT_EQ(std::count_if(reports.begin(), reports.end(), is_its_tuning), 1);
  }
}

TEST_F(ServingTest, ThreadsOnOneStreamDoNotShareAWorkspace) {
  std::deque<Accumulation> sums;
  for (unsigned i = 0; i < 4; ++i) sums.emplace_back(32, 3 * i);
  OnThreads(4, [&](int thread) {
    const ScopedSettings scope(sums[thread].settings());
    for (int i = 0; i < 300; ++i) sums[thread].Enqueue(sums[0].stream());
  });
  for (const Accumulation& sum : sums) EXPECT_TRUE(sum.HasRun(300));
}

TEST_F(ServingTest, TuningHoldsUpNeitherAWarmCallNorACaptureOfTheSameProblem) {
  Accumulation warm(16, 1);
  Accumulation tuned(19, 5, {{"verify", "false"}}, Filter::kDilated);
  Accumulation captured(19, 9, tuned.settings(), Filter::kDilated);
  warm.Run();
  auto profiler = RealDevice().OpenProfiler();  // No tuning can end while this is open.
  auto tuning = std::async(std::launch::async, [&] { tuned.Run(); });
  EXPECT_EQ(tuning.wait_for(100ms), std::future_status::timeout);
  auto others = std::async(std::launch::async, [&] {
    warm.Run();
    captured.Replay(captured.Capture());
  });
  EXPECT_EQ(others.wait_for(10s), std::future_status::ready);
  profiler.reset();
  tuning.get();
  others.get();
  EXPECT_TRUE(warm.HasRun(2));
  EXPECT_TRUE(tuned.HasRun(1));
  EXPECT_TRUE(captured.HasRun(1));
}

TEST_F(ServingTest, AStreamThatIsFullHoldsUpNoOtherUserOfItsPlan) {
  constexpr int kCalls = 4000;
  Accumulation stalled(12, 1, Untuned("graph"), Filter::kDilated);
  Accumulation other(12, 5, Untuned("graph"), Filter::kDilated);
  {
    const HandlePool::Lease spare(RealDevice().handles(), nullptr);  // Creating one may wait.
    stalled.Run();
    other.Run();
  }
  Gate gate(stalled.stream());
  std::atomic<int> made{0};
  auto filling = std::async(std::launch::async, [&] {
    const ScopedSettings scope(stalled.settings());
    for (; made < kCalls; ++made) stalled.Enqueue(stalled.stream());
  });
  for (int seen = -1; seen != made; std::this_thread::sleep_for(100ms)) seen = made;
  auto call = std::async(std::launch::async, [&] { other.Run(); });
  EXPECT_EQ(call.wait_for(3s), std::future_status::ready) << "with " << made << " calls waiting";
  gate.Open();
  filling.get();
  call.get();
  EXPECT_TRUE(stalled.HasRun(1 + kCalls));
  EXPECT_TRUE(other.HasRun(2));
}

TEST_F(ServingTest, ADroppedPlanLivesUntilItsWorkHasEndedAndNoLonger) {
  ReleaseMemory();
  const OwnedStream stream = NewStream();
  const auto run_and_drop = [&](int count) {
    std::weak_ptr<const Plan> first;
    for (int i = 0; i < count; ++i) {
      const std::shared_ptr<const Plan> plan = std::make_shared<IdlePlan>();
      RealDevice().Execute(plan, {}, stream.get());
      if (i == 0) first = plan;
    }
    return first;
  };
  Gate gate(stream.get());
  const std::weak_ptr<const Plan> plan = run_and_drop(200);
  EXPECT_FALSE(plan.expired());
  gate.Open();
  CheckStatus(cudaStreamSynchronize(stream.get()), "wait");
  run_and_drop(400);
  EXPECT_TRUE(plan.expired());
}

TEST_F(ServingTest, EvictingPlansAndReleasingMemoryBesideRunningCallsChangesNoResult) {
  std::deque<Accumulation> sums;
  for (unsigned i = 0; i < 4; ++i) {
    SettingValues settings = i == 0 ? Untuned("kernels") : Accumulation::Unfused();
    settings.insert({{"cached_plans", "1"}, {"verify", "false"}});
    sums.emplace_back(40 + i, 3 * i, settings, i == 0 ? Filter::kDepthwise : Filter::kPointwise);
  }
  const auto calls = [](int thread) { return thread == 0 ? 4 : 200; };  // That one compiles.
  std::atomic<int> running{4};
  OnThreads(5, [&](int thread) {
    if (thread == 4) {
      for (int i = 0; i < 100 && running > 0; ++i, std::this_thread::sleep_for(10ms)) {
        ReleaseMemory();
      }
      return;
    }
    for (int i = 0; i < calls(thread); ++i) sums[thread].Run();
    --running;
  });
  for (int thread = 0; thread < 4; ++thread) EXPECT_TRUE(sums[thread].HasRun(calls(thread)));
}

TEST_F(ServingTest, WhatEndedThreadsAndTheirStreamsLeaveIsBoundedAndCanBeReleased) {
  constexpr int kThreads = 400;
  Accumulation sum(128, 1);  // 1 MiB of workspace on each stream.
  ASSERT_TRUE(ScratchCanBeReleased());
  for (int i = 0; i < kThreads; ++i) {
    OnThreads(1, [&](int /*thread*/) {
      const OwnedStream stream = NewStream();
      sum.Run(stream.get());
      CheckStatus(cudaStreamSynchronize(stream.get()), "wait");
    });
  }
  EXPECT_TRUE(sum.HasRun(kThreads));
  EXPECT_LE(RealDevice().workspace_memory().reserved_bytes(), 256 * kMiB);
  EXPECT_TRUE(ScratchCanBeReleased());
}

TEST_F(ServingTest, ACallOnAnotherGpuRestoresTheCallersDevice) {
  int count = 0;
  CheckStatus(cudaGetDeviceCount(&count), "count");
  if (count < 2) GTEST_SKIP() << "it needs two GPUs";
  const Problem problem = Problem::Parse("n=1 c=8 k=8 size=5x5 filter=3x3");
  OnThreads(2, [&](int own) {
    const ScopedSettings scope({{"plan_store", "off"}, {"autotune", "false"}});
    if (own != 0) CheckStatus(cudaSetDevice(own), "set");
    EXPECT_EQ(Check(problem, {kDLCUDA, 1 - own}).mismatch, std::nullopt);
    int current = -1;
    CheckStatus(cudaGetDevice(&current), "get");
    EXPECT_EQ(current, own);
  });
}

TEST_F(ServingTest, AnyThreadMayExitWithPlansGraphsAndWorkAlive) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, since CUDA cannot be forked.
  const auto serve_and_exit = [] {
    Accumulation cudnn(64, 1, Untuned("graph"), Filter::kDilated);
    Accumulation compiled(24, 5, Untuned("kernels"), Filter::kDepthwise);
    const GraphExec graph = cudnn.Capture();
    std::thread([&] {
      compiled.Run();
      cudnn.Run();
      cudnn.Replay(graph);
      std::exit(7);
    }).join();
  };
  EXPECT_EXIT(serve_and_exit(), testing::ExitedWithCode(7), "");
}

TEST_F(ServingTest, AForkedChildIsToldThatItCannotUseCudaEvenForAWarmCall) {
  Accumulation sum(16, 1);
  sum.Run();
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(20);
    try {
      ReleaseMemory();
      sum.Run();
    } catch (const RuntimeError& error) {
      _exit(std::string(error.what()).find("forked after CUDA") == std::string::npos ? 1 : 0);
    }
    _exit(2);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  sum.Run();
  EXPECT_TRUE(sum.HasRun(2));
}

// These measure or take all of the GPU's memory, so nothing else may be using it.
class MemoryPressureTest : public GpuTest {
 protected:
  static int64_t FreeBytes() {
    size_t free = 0;
    size_t total = 0;
    CheckStatus(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<int64_t>(free);
  }

  void TakeAllBut(int64_t bytes) {
    CheckStatus(cudaDeviceSynchronize(), "wait");
    const auto take = [&](int64_t size) {
      void* memory = nullptr;
      if (cudaMalloc(&memory, size) == cudaSuccess) taken_.emplace_back(memory);
      return memory != nullptr;
    };
    ASSERT_TRUE(take(bytes));
    for (int64_t size = int64_t{1} << 36; size >= 2 * kMiB;) size /= take(size) ? 1 : 2;
    cudaGetLastError();
    taken_.front().reset();
  }

  // The plan's 64 MiB of workspace stay with another stream, so the next call needs its own.
  void WarmUpThenFill(Accumulation& sum) {
    ASSERT_TRUE(ScratchCanBeReleased());
    sum.Run(NewStream().get());
    TakeAllBut(16 * kMiB);
  }

  std::vector<DeviceMemory> taken_;
};

TEST_F(MemoryPressureTest, AWarmCallStepsDownToAPlanWithLessWorkspace) {
  Accumulation(8, 1, {{"plan", "kernels:direct"}}).Run(nullptr);  // Loads its kernel.
  SettingValues settings = Untuned("classic,kernels");
  settings["verify"] = "false";
  Accumulation sum(1024, 1, settings);
  WarmUpThenFill(sum);
  const int64_t needed = Reports().back().chosen()->workspace_bytes.value();
  sum.Run();
  EXPECT_LE(Reports().back().chosen()->workspace_bytes, needed / 2);
  sum.Replay(sum.Capture());
  taken_.clear();
  sum.Run();
  EXPECT_TRUE(sum.HasRun(4));
}

TEST_F(MemoryPressureTest, IfNothingFitsOrMaySwitchTheErrorSaysHowMuchAndTheNextCallWorks) {
  const SettingValues deterministic = {{"backends", "classic"}, {"deterministic", "true"}};
  for (const auto& [settings, cause] : {std::pair(deterministic, "deterministic mode"),
                                        std::pair(Untuned("classic"), "with less workspace")}) {
    Accumulation sum(1024, 1, settings);
    WarmUpThenFill(sum);
    const int64_t needed = Reports().back().chosen()->workspace_bytes.value();
    EXPECT_THAT([&] { sum.Run(); },
                ThrowsMessage<OutOfMemory>(
                    AllOf(HasSubstr(std::to_string(needed) + " bytes"), HasSubstr(cause))));
    taken_.clear();
    sum.Run();
    EXPECT_TRUE(sum.HasRun(2));
  }
}

TEST_F(MemoryPressureTest, APreparedFilterStepsDownFromItsOwnStoredPlan) {
  const std::string folder = Concat(testing::TempDir(), "plans-", getpid());
  SettingValues settings = {{"backends", "classic"}, {"plan_dir", folder}};
  for (const char* mode : {"read_write", "require"}) {
    settings["plan_store"] = mode;
    Accumulation sum(1024, 1, settings);
    sum.PrepareFilter();
    WarmUpThenFill(sum);
    EXPECT_THAT([&] { sum.Run(); }, ThrowsMessage<OutOfMemory>(HasSubstr("with less workspace")));
    taken_.clear();
    sum.Run();
    EXPECT_TRUE(sum.HasRun(2));
  }
  std::filesystem::remove_all(folder);
}

TEST_F(MemoryPressureTest, TuningPassesOverPlansThatDoNotFit) {
  // With no rival, cuDNN's list is timed to its end, where the largest workspaces are.
  const ScopedSettings alone(
      {{"runtime_fusion", "false"}, {"backends", "graph"}, {"rewrites", "false"}});
  Explain(Problem::Parse("n=2 c=8 k=8 size=64x64 filter=3x3"), kGpu);  // Creates the handles.
  ASSERT_TRUE(ScratchCanBeReleased());
  TakeAllBut(352 * kMiB);
  // x and y take 36 MiB each, and x as columns would take 324 MiB.
  const CheckResult result = Check(Problem::Parse("n=2 c=8 k=8 size=768x768 filter=3x3"), kGpu);
  EXPECT_EQ(result.mismatch, std::nullopt);
  EXPECT_GT(result.report.plans_timed, 0);
  EXPECT_THAT(result.report.ToString(), HasSubstr("out of memory"));
}

TEST_F(MemoryPressureTest, MemoryStaysBoundedOverTenThousandShapes) {
  constexpr int kThreads = 10;
  const SettingValues settings = {
      {"autotune", "false"}, {"verify", "false"}, {"cached_plans", "512"}};
  std::deque<Accumulation> sums;
  for (unsigned i = 0; i < kThreads; ++i) sums.emplace_back(72, 3 * i, settings);
  const auto run_heights = [&](int from, int to) {
    OnThreads(kThreads, [&](int thread) {
      const ScopedSettings scope(sums[thread].settings());
      for (int height = from; height < to; ++height) {
        for (int width = 1 + thread; width <= 100; width += kThreads) {
          sums[thread].EnqueuePointwise(height, width);
        }
      }
      EXPECT_TRUE(sums[thread].HasRun(0));
    });
  };
  run_heights(1, 51);
  const int64_t host = HeapBytes();
  const int64_t free = FreeBytes();
  run_heights(51, 101);
  std::printf("The last 5,000 shapes added %ld KiB on the host and %ld KiB on the GPU.\n",
              (HeapBytes() - host) >> 10, (free - FreeBytes()) >> 10);
  EXPECT_LT(HeapBytes() - host, 64 * kMiB);
  EXPECT_LT(free - FreeBytes(), 64 * kMiB);
}

}  // namespace
}  // namespace tvm_cudnn
