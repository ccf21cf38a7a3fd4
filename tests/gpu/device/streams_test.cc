#include <future>
#include <set>

#include "accumulation.h"

namespace tvm_cudnn {
namespace {

using StreamsTest = GpuTest;

TEST_F(StreamsTest, AWarmCallBuildsNothingAndWaitsItsTurnOnTheCallersStream) {
  Accumulation sum(16, 1);
  sum.Run();
  ASSERT_TRUE(sum.HasRun(1));
  const std::vector<float> before = sum.Peek(sum.stream());
  const std::string latest = Reports().back().ToJson();

  // While this gate is shut, a call that synchronized would never return.
  Gate gate(sum.stream());
  auto call = std::async(std::launch::async, [&] { sum.Run(); });
  const bool returned = call.wait_for(std::chrono::seconds(20)) == std::future_status::ready;
  EXPECT_TRUE(returned && sum.Peek(NewStream().get()) == before);
  gate.Open();
  call.get();
  EXPECT_TRUE(sum.HasRun(2));
  EXPECT_EQ(Reports().back().ToJson(), latest);
}

TEST_F(StreamsTest, GraphsAndEagerCallsRunSideBySideWithTheirOwnWorkspaces) {
  constexpr int kRounds = 20;
  Accumulation first(128, 10);
  Accumulation second(128, 20);
  Accumulation larger(160, 30);
  const GraphExec first_graph = first.Capture();
  const GraphExec second_graph = second.Capture();
  for (int i = 0; i < kRounds; ++i) {
    CheckStatus(cudaGraphLaunch(first_graph.get(), first.stream()), "replay");
    CheckStatus(cudaGraphLaunch(second_graph.get(), second.stream()), "replay");
    larger.Run();
    larger.Capture();  // Its memory is let go at once, for the others to trip over.
  }
  EXPECT_TRUE(first.HasRun(kRounds));
  EXPECT_TRUE(second.HasRun(kRounds));
  EXPECT_TRUE(larger.HasRun(kRounds));
}

TEST_F(StreamsTest, AFirstCallDuringCaptureTimesNothingAndIsTunedLater) {
  Accumulation sum(21, 40, {}, Filter::kDilated);
  const GraphExec graph = sum.Capture();
  EXPECT_EQ(Reports().back().source, Source::kUntuned);
  EXPECT_EQ(Reports().back().plans_timed, 0);
  CheckStatus(cudaGraphLaunch(graph.get(), sum.stream()), "replay");
  sum.Run();
  EXPECT_EQ(Reports().back().source, Source::kTuned);
  EXPECT_TRUE(sum.HasRun(2));
}

TEST_F(StreamsTest, TuningOnOneThreadLeavesAnothersCaptureValid) {
  Accumulation captured(16, 50);
  captured.Run();
  CheckStatus(cudaStreamBeginCapture(captured.stream(), cudaStreamCaptureModeGlobal), "begin");
  captured.Run();
  const auto tune = [] {
    const ScopedSettings no_store(SettingValues{{"plan_store", "off"}});
    return Explain(Problem::Parse("n=2 c=16 k=16 size=13x13 filter=3x3 epilogue=bias+relu"), kGpu);
  };
  EXPECT_GT(std::async(std::launch::async, tune).get().plans_timed, 1);
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(captured.stream(), &graph), cudaSuccess);
  const Graph owned(graph);
}

TEST_F(StreamsTest, AnotherThreadMayWaitForTheWholeDeviceWhileOneTunes) {
  auto tuning = std::async(std::launch::async, [] {
    const ScopedSettings no_store(SettingValues{{"plan_store", "off"}});
    return Explain(Problem::Parse("n=2 c=16 k=16 size=15x13 filter=3x3 epilogue=bias+relu"), kGpu);
  });
  while (tuning.wait_for(std::chrono::microseconds(50)) != std::future_status::ready) {
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }
  const Report report = tuning.get();
  EXPECT_GT(report.plans_timed, 1);
  EXPECT_EQ(report.ToString().find("captur"), std::string::npos) << report.ToString();
}

TEST_F(StreamsTest, AWarmCallCanBeCapturedOnAnyStreamInAnyMode) {
  Accumulation sum(16, 60);
  sum.Run();
  const auto blocking = Make<OwnedStream>("create", cudaStreamCreate);
  const auto urgent = Make<OwnedStream>("create", cudaStreamCreateWithPriority, 0U, -1);
  int runs = 1;
  for (cudaStream_t stream : {blocking.get(), urgent.get(), cudaStreamPerThread}) {
    for (const auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                            cudaStreamCaptureModeRelaxed}) {
      CheckStatus(cudaStreamBeginCapture(stream, mode), "begin");
      sum.Run(stream);
      sum.Run(stream);
      sum.Replay(EndCapture(stream));
      EXPECT_TRUE(sum.HasRun(runs += 2));
    }
  }
}

TEST_F(StreamsTest, AFirstCallThatFailsLeavesTheCaptureValid) {
  Accumulation good(16, 70);
  Accumulation bad(17, 75, {{"plan_store", "require"}, {"plan_dir", "/nonexistent"}});
  CheckStatus(cudaStreamBeginCapture(good.stream(), cudaStreamCaptureModeGlobal), "begin");
  good.Run();
  EXPECT_THROW(bad.Run(good.stream()), RuntimeError);
  good.Run();
  good.Replay(EndCapture(good.stream()));
  EXPECT_TRUE(good.HasRun(2));
  EXPECT_TRUE(bad.HasRun(0));
}

TEST_F(StreamsTest, AHandleStaysWithItsCaptureUntilThatEnds) {
  HandlePool pool(kGpu.device_id);
  const auto handle_for = [&](const OwnedStream& stream) {
    return HandlePool::Lease(pool, stream.get()).get();
  };
  const std::array<OwnedStream, 3> streams = {NewStream(), NewStream(), NewStream()};
  CheckStatus(cudaStreamBeginCapture(streams[0].get(), cudaStreamCaptureModeRelaxed), "begin");
  CheckStatus(cudaStreamBeginCapture(streams[1].get(), cudaStreamCaptureModeRelaxed), "begin");
  std::set<cudnnHandle_t> handles;
  for (int round = 0; round < 2; ++round) {
    for (const OwnedStream& stream : streams) handles.insert(handle_for(stream));
  }
  EXPECT_EQ(handles.size(), 3U);
  EndCapture(streams[0].get());
  EndCapture(streams[1].get());
  const HandlePool::Lease first(pool, streams[0].get());
  const HandlePool::Lease second(pool, streams[1].get());
  EXPECT_THAT(handles, testing::IsSupersetOf({first.get(), second.get(), handle_for(streams[2])}));
}

TEST_F(StreamsTest, AGraphStaysRightAfterItsPlansAreDropped) {
  Accumulation compiled(24, 80, {{"backends", "kernels"}, {"autotune", "false"}},
                        Filter::kDepthwise);
  Accumulation with_workspace(128, 85);
  const GraphExec first = compiled.Capture();
  EXPECT_THAT(Reports().back().chosen()->id, testing::HasSubstr("kernels:grouped"));
  const GraphExec second = with_workspace.Capture();
  ReleaseMemory();
  Accumulation larger(160, 90);
  for (int i = 0; i < 5; ++i) {
    compiled.Replay(first);
    with_workspace.Replay(second);
    larger.Run();
  }
  EXPECT_TRUE(compiled.HasRun(5));
  EXPECT_TRUE(with_workspace.HasRun(5));
  EXPECT_TRUE(larger.HasRun(5));
}

TEST_F(StreamsTest, AThousandCapturesLeakNothing) {
  Accumulation sum(256, 95);  // 4 MiB of workspace for each.
  ASSERT_TRUE(ScratchCanBeReleased());
  int64_t host_bytes = 0;
  for (int i = 1; i <= 1000; ++i) {
    sum.Replay(sum.Capture());
    if (i % 20 == 0) CheckStatus(cudaStreamSynchronize(sum.stream()), "wait");
    if (i == 200) host_bytes = HeapBytes();
  }
  EXPECT_LT(RealDevice().workspace_memory().reserved_bytes(), 512 << 20);
  EXPECT_TRUE(sum.HasRun(1000));
  EXPECT_LT(HeapBytes() - host_bytes, 4 << 20);
  EXPECT_TRUE(ScratchCanBeReleased());
}

}  // namespace
}  // namespace tvm_cudnn
