#include "deciding.h"
#include "tuning/planner.h"

namespace tvm_cudnn {
namespace {

void Fault(const Call& /*call*/) { throw DeviceFault("an illegal memory access"); }

class Faults : public Deciding {
 protected:
  Engine& good_ = Add("graph:1", 20);
  Engine& bad_ = Add("graph:2", 10);
};

TEST_F(Faults, AreReportedAsFaultsAndSkippedByTheNextProcessUnderAnySettings) {
  bad_.before_run = Fault;
  EXPECT_ERROR(DeviceFault, Choose(), "graph:2 faulted the device (an illegal memory access)");
  bad_.runs = 0;
  EXPECT_THAT(Fate(Choose(), "graph:2"), HasSubstr("denied: it faulted"));
  EXPECT_EQ(Winner({{"allow_tf32", "false"}}), "graph:1");
  EXPECT_EQ(bad_.runs, 0);
}

TEST_F(Faults, AddUpAcrossProcessesAlsoDuringVerification) {
  good_.before_run = bad_.before_run = Fault;
  Add("classic:0", 30);
  const SettingValues untimed = {{"autotune", "false"}};
  EXPECT_ERROR(DeviceFault, Choose(untimed), "graph:1");
  EXPECT_ERROR(DeviceFault, Choose(untimed), "graph:2");
  EXPECT_EQ(Winner(untimed), "classic:0");
}

TEST_F(Faults, AMarkHoldsOnlyForItsLibraryVersion) {
  bad_.before_run = Fault;
  EXPECT_THROW(Choose(), DeviceFault);
  bad_.before_run = [](const Call&) {};
  environment.cudnn = {9, 20, 0};
  EXPECT_EQ(Winner(), "graph:2");
}

TEST_F(Faults, WithoutAWritableStoreTheErrorHasARuleThatSkipsThePlan) {
  bad_.before_run = Fault;
  const std::string message = MessageOf<DeviceFault>([&] { FreshWinner(); });
  EXPECT_EQ(FreshWinner(Denying(message.substr(message.find('{')))), "graph:1");
}

TEST_F(Faults, ABackendsOwnSearchThatFaultedIsNotRunAgain) {
  on_list = [](const std::string& backend, const Query& query) {
    if (backend == "classic" && query.may_time) throw DeviceFault("an illegal memory access");
  };
  Add("classic:0", 30);
  EXPECT_ERROR(DeviceFault, Choose({{"backends", "classic"}}), "classic:search");
  EXPECT_EQ(Winner({{"backends", "classic"}}), "classic:0");
}

TEST_F(Faults, APlanThatHasNotRunIsNotBlamed) {
  bad_.on_build = [] { throw DeviceFault("an illegal memory access"); };
  EXPECT_THROW(Choose(), DeviceFault);
  EXPECT_THAT(FilesIn(store_), IsEmpty());
}

TEST_F(Faults, LaterProblemsOfTheProcessFailWithoutBlamingAPlan) {
  bad_.before_run = Fault;
  Planner planner(MakePlatform());
  EXPECT_THROW(planner.Get({request_.problem, PolicyOf({})}), DeviceFault);
  good_.before_run = Fault;  // The device is dead now.
  Pose("n=3");
  EXPECT_ERROR(DeviceFault, planner.Get({request_.problem, PolicyOf({})}), "faulted earlier");
  EXPECT_EQ(FilesIn(store_).size(), 1U);
}

}  // namespace
}  // namespace tvm_cudnn
