// Faulty candidates, planted among the real ones on the real device.
#include <unistd.h>

#include <filesystem>

#include "device/status.h"
#include "gpu_test.h"
#include "kernels/direct.h"

namespace tvm_cudnn {
namespace {

using testing::HasSubstr;

constexpr std::string_view kProblem = "n=2 c=8 k=8 size=9x9 filter=3x3 dtype=float16 epilogue=bias";

// The direct kernel, followed by the mischief that its engine names.
class PlantedPlan : public Plan {
 public:
  PlantedPlan(const Problem& problem, std::string engine)
      : engine_(std::move(engine)),
        inner_(BuildDirect(problem)),
        y_bytes_(Describe(problem, Role::kY).dense_bytes()) {}

  int64_t workspace_bytes() const override { return 0; }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    Operands used = operands;
    if (engine_ == "faults") used[Role::kX] = nullptr;
    // The honest one is the slowest, so that the others win the race.
    for (int i = 0; i < (engine_ == "honest" ? 8 : 1); ++i) inner_->Run(used, workspace, stream);
    if (engine_ != "wrong" && engine_ != "overruns") return;
    char* const end = static_cast<char*>(operands[Role::kY]) + y_bytes_;
    CheckStatus(cudaMemsetAsync(engine_ == "wrong" ? end - 2 : end, 0x55, 2,
                                static_cast<cudaStream_t>(stream)),
                "cudaMemsetAsync");
  }

 private:
  std::string engine_;
  std::unique_ptr<Plan> inner_;
  int64_t y_bytes_;
};

class PlantedBackend : public Backend {
 public:
  explicit PlantedBackend(std::vector<std::string> engines) : engines_(std::move(engines)) {}

  std::string name() const override { return "kernels"; }
  std::optional<std::string> Refusal(const Problem& /*problem*/) const override { return {}; }
  Traits Inspect(const Problem& /*problem*/, const PlanId& /*id*/) const override { return {}; }

  std::vector<Offer> List(const Problem& /*problem*/, const Query& /*query*/) const override {
    std::vector<Offer> offers;
    offers.reserve(engines_.size());
    for (const std::string& engine : engines_) offers.push_back({{name(), engine}, {}});
    return offers;
  }

  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& /*compiled*/) const override {
    return std::make_unique<PlantedPlan>(problem, id.engine);
  }

 private:
  std::vector<std::string> engines_;
};

class PlantedTest : public GpuTest {
 protected:
  static Report DecideAmong(const std::vector<std::string>& engines) {
    const Platform platform{RealPlatform().device, {std::make_shared<PlantedBackend>(engines)}};
    return Decide(platform, {Problem::Parse(kProblem), &Policy::Current()}).report;
  }

  static CandidateReport Fate(const Report& report, const std::string& id) {
    for (const CandidateReport& candidate : report.candidates) {
      if (candidate.id == id) return candidate;
    }
    return {};
  }
};

TEST_F(PlantedTest, WrongValuesAndOverrunsAreRejectedLoudly) {
  testing::internal::CaptureStderr();
  const Report report = DecideAmong({"wrong", "overruns", "honest"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("add this rule to your denylist"));
  EXPECT_EQ(report.chosen()->id, "kernels:honest");
  EXPECT_EQ(Fate(report, "kernels:wrong").outcome, Outcome::kWrong);
  EXPECT_THAT(Fate(report, "kernels:wrong").reason, HasSubstr("y[1, 7, 6, 6] is"));
  EXPECT_EQ(Fate(report, "kernels:overruns").outcome, Outcome::kWrong);
  EXPECT_THAT(Fate(report, "kernels:overruns").reason, HasSubstr("outside its output"));
}

TEST_F(PlantedTest, AFaultIsReportedAsOneAndTheNextProcessSkipsIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, since CUDA cannot be forked.
  const std::string folder = testing::TempDir() + "tvm-cudnn-faults-" + std::to_string(getpid());
  setenv("FAULT_TEST_FOLDER", folder.c_str(), /*overwrite=*/0);
  const ScopedSettings stored(
      {{"plan_store", "read_write"}, {"plan_dir", std::getenv("FAULT_TEST_FOLDER")}});
  const auto meet_the_fault = [] {
    try {
      DecideAmong({"faults", "honest"});
    } catch (const DeviceFault& fault) {
      std::fputs(fault.what(), stderr);
      std::_Exit(3);
    }
  };
  ASSERT_EXIT(meet_the_fault(), testing::ExitedWithCode(3), "kernels:faults faulted the device");

  const Report report = DecideAmong({"faults", "honest"});
  EXPECT_EQ(report.chosen()->id, "kernels:honest");
  EXPECT_EQ(Fate(report, "kernels:faults").outcome, Outcome::kDenied);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace tvm_cudnn
