// Threads, bounded caches and a shortage of memory.
#include <future>

#include "deciding.h"
#include "host_tensor.h"
#include "load.h"
#include "support/text.h"
#include "tuning/planner.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

using namespace std::chrono_literals;

class Serving : public Deciding {
 protected:
  Serving() {
    hungry_.workspace_bytes = 16 * kMiB;
    modest_.workspace_bytes = 4 * kMiB;
    x_.Randomize();
    w_.Randomize();
  }

  Request RequestWith(SettingValues settings) {
    settings.emplace("plan_store", "off");
    return {request_.problem, PolicyOf(settings)};
  }

  Decision Get(const SettingValues& settings = {}) { return planner_.Get(RequestWith(settings)); }

  // The engine that ran last when only so much memory was left.
  const Engine* RunWithin(int64_t bytes, const SettingValues& settings = {}) {
    last_ = nullptr;
    for (Engine& engine : engines) {
      engine.after_run = [this, &engine](const Call&) { last_ = &engine; };
    }
    largest_allocation = bytes;
    HostTensor y({2, 4, 4, 4});
    Operands operands;
    operands[Role::kX] = x_.data();
    operands[Role::kW] = w_.data();
    operands[Role::kY] = y.data();
    planner_.RunSteppingDown(RequestWith(settings), [&](const auto& plan) {
      planner_.device().Execute(plan, operands, nullptr);
    });
    EXPECT_EQ(y.Values(), Convolve(x_, w_));
    return last_;
  }

  const Engine* last_ = nullptr;
  Engine& hungry_ = Add("graph:1", 10);
  Engine& frugal_ = Add("graph:2", 30);
  Engine& modest_ = Add("graph:3", 20);
  Planner planner_{MakePlatform()};
  HostTensor x_{{2, 4, 6, 6}};
  HostTensor w_{{4, 4, 3, 3}};
};

TEST_F(Serving, ACallStepsDownTheRankingWithoutTimingAndComesBackUp) {
  const SettingValues storing = {{"plan_store", "read_write"}};
  Get(storing);
  timings = 0;
  EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(RunWithin(8 * kMiB, storing), &modest_); }),
              HasSubstr("plan graph:3 runs while the 16777216 bytes for plan graph:1 cannot"));
  StandardErrorOf([&] { EXPECT_EQ(RunWithin(kMiB, storing), &frugal_); });
  EXPECT_EQ(StandardErrorOf([&] { EXPECT_EQ(RunWithin(kMiB, storing), &frugal_); }), "");
  EXPECT_EQ(RunWithin(32 * kMiB, storing), &hungry_);
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(Winner(), "graph:1");
}

TEST_F(Serving, AnUntunedCallStepsDownAsFarAsTheFallbackList) {
  frugal_.tier = Tier::kFallback;
  Get({{"autotune", "false"}});
  StandardErrorOf([&] { EXPECT_EQ(RunWithin(kMiB, {{"autotune", "false"}}), &frugal_); });
}

TEST_F(Serving, IfNothingFitsOrMaySwitchTheErrorSaysHowMuchAndTheNextCallWorks) {
  frugal_.workspace_bytes = modest_.workspace_bytes = 12 * kMiB;
  const std::map<std::string, SettingValues> causes = {
      {"deterministic mode", {{"deterministic", "true"}}},
      {"forced", {{"plan", "graph:1"}}},
      {"with less workspace, no plan works", {}}};
  for (const auto& cause : causes) {
    Get(cause.second);
    EXPECT_THAT(MessageOf<OutOfMemory>([&] { RunWithin(kMiB, cause.second); }),
                AllOf(HasSubstr("16777216 bytes"), HasSubstr(cause.first),
                      HasSubstr(request_.problem.ToString())));
    EXPECT_EQ(RunWithin(32 * kMiB, cause.second), &hungry_);
  }
}

TEST_F(Serving, TuningHoldsUpNeitherOtherProblemsNorACaptureOfTheSameOne) {
  Add("classic:0", 10);
  Request request = RequestWith({{"verify", "false"}, {"backends", "classic"}});
  std::promise<void> started;
  std::promise<void> gate;
  on_list = [&](const std::string&, const Query& query) {
    if (!query.may_time) return;
    started.set_value();
    gate.get_future().wait();
  };
  auto tuning = std::async(std::launch::async, [&, request] { return planner_.Get(request); });
  started.get_future().wait();
  request.may_time = false;
  auto others = std::async(std::launch::async, [&] {
    EXPECT_EQ(planner_.Get(request).report.source, Source::kUntuned);
    request.problem.n = 3;
    planner_.Get(request);
  });
  EXPECT_EQ(others.wait_for(30s), std::future_status::ready);
  gate.set_value();
  EXPECT_EQ(tuning.get().report.source, Source::kTuned);
}

TEST_F(Serving, AFullCacheDropsPlansThatAreIdleAndKeepsOneInUse) {
  const SettingValues small = {{"cached_plans", "3"}, {"autotune", "false"}, {"verify", "false"}};
  const std::weak_ptr<const Plan> busy = Get(small).plan;
  std::vector<std::weak_ptr<const Plan>> idle;
  for (int n = 3; n < 10; ++n) {
    request_.problem.n = n;
    idle.push_back(Get(small).plan);
    request_.problem.n = 2;
    Get(small);
  }
  EXPECT_FALSE(busy.expired());
  EXPECT_EQ(std::count_if(idle.begin(), idle.end(), [](auto& plan) { return !plan.expired(); }), 2);
  planner_.ReleaseMemory();
  EXPECT_TRUE(busy.expired());
}

TEST_F(Serving, ANewPlanIsOneLogLineAndOneRangeNamedByItsProblem) {
  std::vector<std::string> ranges;
  on_range = [&](const std::string& name) { ranges.push_back(name); };
  const std::string problem = request_.problem.ToString();
  EXPECT_EQ(StandardErrorOf([&] {
              for (int i = 0; i < 2; ++i) Get({{"log", "info"}});
            }),
            "tvm-cudnn: " + problem + " # tuned plan graph:1\n");
  EXPECT_THAT(ranges, ElementsAre("tune " + problem, ""));
}

TEST(Server, ThreadsGetRightResultsWhilePlansAreEvictedAndSettingsChange) {
  const SettingValues before = CurrentSettings();
  Configure({{"plan_store", "off"}, {"cached_plans", "2"}});
  std::list<HostTensor> tensors;
  std::vector<std::array<HostTensor*, 2>> inputs;
  inputs.reserve(16);
  for (int64_t i = 0; i < 16; ++i) {
    inputs.push_back({&tensors.emplace_back(HostTensor::Axes{1, 2, 3, 3 + i % 4}),
                      &tensors.emplace_back(HostTensor::Axes{2, 2, 3, 3})});
  }
  for (HostTensor& tensor : tensors) tensor.Randomize();
  OnThreads(16, [&](int thread) {
    auto [x, w] = inputs[thread];
    const std::vector<float> expected = Convolve(*x, *w, 1);
    for (int i = 0; i < 40; ++i) {
      HostTensor y({1, 2, 3, 3 + thread % 4});
      Forward("pad=1", {&x->dl, &w->dl, &y.dl});
      EXPECT_EQ(y.Values(), expected);
      if (thread == 0) ReleaseMemory();
      if (thread == 1) Configure({{"tuning_budget_ms", Concat(i)}});
    }
  });
  Configure(before);
}

TEST(Server, ThreadsThatEndLeaveNothingBehind) {
  HostTensor x({1, 1, 2, 2});
  HostTensor y({1, 1, 1, 1});
  x.Randomize();
  const auto serve = [&](int threads) {
    for (int i = 0; i < threads; ++i) {
      OnThreads(1, [&](int /*thread*/) {
        const ScopedSettings scope(SettingValues{{"plan_store", "off"}});
        Forward("", {&x.dl, &x.dl, &y.dl});
      });
    }
  };
  serve(20);
  const int64_t bytes = HeapBytes();
  serve(300);
  EXPECT_LT(HeapBytes() - bytes, 300 * 16);
  EXPECT_EQ(y.Values(), Convolve(x, x));
}

TEST(Server, SettingsThatNothingUsesAreForgotten) {
  const auto policy_with = [](int budget) {
    Settings settings = Policy::Current().settings;
    settings.tuning_budget_ms = budget;
    return Policy::Of(settings);
  };
  const std::weak_ptr<const Policy> first = policy_with(5000);
  const uint64_t id = first.lock()->id;
  for (int i = 1; i < 2100; ++i) policy_with(5000 + i);
  EXPECT_TRUE(first.expired());
  EXPECT_NE(policy_with(5000)->id, id);
}

}  // namespace
}  // namespace tvm_cudnn
