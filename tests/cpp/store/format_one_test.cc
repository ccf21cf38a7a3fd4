// Users keep these files across upgrades. Never rewrite a fixture: a new format gets new ones.
#include "deciding.h"

namespace tvm_cudnn {
namespace {

constexpr const char* kFixtures = "tests/cpp/fixtures/format-1";

class FormatOne : public Deciding {
 protected:
  void SetUp() override {
    ASSERT_TRUE(std::filesystem::exists(kFixtures)) << "run this from the project's root";
    store_ = std::string(kFixtures) + "/plans";
    Pose("layout=NHWC dtype=float16 epilogue=bias+relu");
  }

  SettingValues settings_ = {{"plan_store", "require"}, {"workspace_limit_mb", "64"}};
  Engine& winner_ = Add("graph:56:k14=3,k2=1", 0);
  Engine& runner_up_ = Add("classic:1:tensor_ops=1", 0);
};

TEST_F(FormatOne, AStoredPlanIsFoundAndRead) {
  const Report report = Choose(settings_);
  EXPECT_EQ(report.chosen()->id, "graph:56:k14=3,k2=1");
  EXPECT_EQ(report.chosen()->time_us, 12.5);
  EXPECT_EQ(winner_.built_from, "a compiled kernel");
}

TEST_F(FormatOne, TheMarkOfAFaultIsFoundAndRead) {
  Add("graph:7", 0);
  settings_["plan"] = "graph:7";
  EXPECT_ERROR(RuntimeError, Choose(settings_), "faulted the device in an earlier process");
}

TEST_F(FormatOne, ADenylistIsRead) {
  settings_["denylist"] = std::string(kFixtures) + "/denylist.json";
  const Report report = Choose(settings_);
  EXPECT_EQ(Fate(report, "graph:56:k14=3,k2=1"), "denied: wrong borders");
  EXPECT_EQ(report.chosen()->id, "unfuse/classic:1:tensor_ops=1");
}

}  // namespace
}  // namespace tvm_cudnn
