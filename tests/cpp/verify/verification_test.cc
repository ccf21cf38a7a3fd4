#include <cmath>
#include <cstring>

#include "deciding.h"
#include "problem/dtype.h"

namespace tvm_cudnn {
namespace {

void ChangeOutput(const Call& call, const std::function<double(const Dims&, double)>& change) {
  const TensorDesc y = Describe(call.problem, Role::kY);
  void* data = call.operands[Role::kY];
  Dims index(y.dims.size(), 0);
  do {
    const int64_t offset = y.Offset(index);
    StoreValue(y.dtype, data, offset, change(index, Load(y.dtype, data, offset)));
  } while (Advance(index, y.dims));
}

char* Output(const Call& call) { return static_cast<char*>(call.operands[Role::kY]); }

class Verification : public Deciding {
 protected:
  // Far more outputs than are sampled. The suspect is first in the untuned order.
  Verification() { Pose("n=2 c=4 k=16 size=32x32 pad=1"); }

  std::string Verdict() {
    std::string fate;
    warning_ = StandardErrorOf([&] { fate = Fate(Choose({{"autotune", "false"}}), "graph:1"); });
    return fate;
  }

  // The suspect leaves one element in the middle of y as it found it.
  void SkipOneOutput() {
    const int64_t size = SizeOf(request_.problem.out_dtype);
    suspect_.before_run = [this, size](const Call& call) {
      kept_.assign(Output(call) + 12345 * size, size);
    };
    suspect_.after_run = [this, size](const Call& call) {
      kept_.copy(Output(call) + 12345 * size, size);
    };
  }

  Engine& suspect_ = Add("graph:1", 10);
  Engine& honest_ = Add("graph:2", 20);
  std::string warning_;
  std::string kept_;
};

TEST_F(Verification, RejectsAnActivationThatDropsNan) {
  Pose("epilogue=bias+relu");
  suspect_.after_run = [](const Call& call) {
    ChangeOutput(call, [](const Dims&, double value) { return std::fmax(value, 0); });
  };
  EXPECT_EQ(Verdict(), "filtered: does not show that it keeps a NaN");
  EXPECT_EQ(warning_, "");
}

TEST_F(Verification, DoesNotTrustALibraryWhoseProbeMetOnlyPadding) {
  Pose("n=1 c=1 k=1 size=1x1 filter=1x1 pad=200 epilogue=relu");
  EXPECT_EQ(Choose({{"autotune", "false"}}).chosen()->id, "unfuse/graph:1");
}

TEST_F(Verification, RejectsAnUnfusedEngineThatHidesAnOverflow) {
  Pose("dtype=float16 epilogue=bias");
  suspect_.fuses = honest_.fuses = false;
  suspect_.after_run = [](const Call& call) {
    ChangeOutput(call, [](const Dims&, double value) { return std::isinf(value) ? 0 : value; });
  };
  const Report report = Choose({{"autotune", "false"}});
  EXPECT_THAT(Fate(report, "unfuse/graph:1"),
              HasSubstr("filtered: does not show that it stores infinity"));
  EXPECT_EQ(report.chosen()->id, "unfuse/graph:2");
}

TEST_F(Verification, AcceptsRightAnswersOfEveryKind) {
  for (const char* keys :
       {"size=9x9", "dtype=float16 layout=NHWC epilogue=scale+bias+residual+gelu",
        "dtype=bfloat16 groups=2 stride=2 dilation=2x1 pad=0:3", "flip=true in_place=true",
        "dtype=int8 epilogue=bias+relu in_place=false", "out_dtype=int32 epilogue=none",
        "size=5x4x6 filter=2x1x3 dilation=1 layout=NDHWC"}) {
    Pose(keys);
    EXPECT_EQ(Verdict(), "chosen: ") << request_.problem.ToString();
    EXPECT_EQ(warning_, "");
  }
}

TEST_F(Verification, TheDataReachesRelu6sUpperClipOnShortSums) {
  Pose("epilogue=relu6");
  suspect_.after_run = [&](const Call& call) {
    ChangeOutput(call, [](const Dims&, double value) { return value == 6 ? 6.5 : value; });
  };
  EXPECT_THAT(Verdict(), testing::HasSubstr("is 6.5, but should be 6"));
}

TEST_F(Verification, AcceptsAFloat16ResultThatRightlyOverflows) {
  Pose("dtype=float16 epilogue=scale(100000)");
  int64_t infinite = 0;
  suspect_.after_run = [&](const Call& call) {
    ChangeOutput(call, [&](const Dims&, double value) {
      infinite += std::isinf(value) ? 1 : 0;
      return value;
    });
  };
  EXPECT_EQ(Verdict(), "chosen: ");
  EXPECT_EQ(warning_, "");
  EXPECT_GT(infinite, 1000);
}

TEST_F(Verification, RejectsAnInfinityOfTheWrongSignOrInPlaceOfAFiniteResult) {
  Pose("dtype=float16 epilogue=scale(100000)");
  for (double (*spoil)(double) : {+[](double value) { return std::isinf(value) ? -value : value; },
                                  +[](double value) { return std::copysign(INFINITY, value); }}) {
    suspect_.after_run = [spoil](const Call& call) {
      ChangeOutput(call, [spoil](const Dims&, double value) { return spoil(value); });
    };
    EXPECT_THAT(Verdict(), HasSubstr("inf, but should be"));
  }
}

TEST_F(Verification, AWrongWinnerIsRejectedLoudlyAndThePastedRuleDeniesIt) {
  Pose("size=6x6");
  suspect_.after_run = [](const Call& call) {
    ChangeOutput(call, [](const Dims&, double value) { return value * 1.001; });
  };
  const std::string warning = StandardErrorOf([&] { EXPECT_EQ(FreshWinner(), "graph:2"); });
  EXPECT_THAT(warning, AllOf(HasSubstr("rejected plan graph:1"), HasSubstr("but should be")));
  const SettingValues pasted = Denying(warning.substr(warning.find('{')));
  suspect_.runs = 0;
  EXPECT_THAT(Fate(Choose(pasted), "graph:1"), HasSubstr("denied"));
  EXPECT_EQ(suspect_.runs, 0);
}

TEST_F(Verification, CanBeTurnedOffButAnUnverifiedStoredPlanIsCheckedLater) {
  Pose("size=6x6");
  suspect_.after_run = [](const Call& call) {
    ChangeOutput(call, [](const Dims&, double value) { return -value; });
  };
  EXPECT_EQ(Winner({{"verify", "false"}}), "graph:1");
  EXPECT_THAT(StandardErrorOf([&] { EXPECT_EQ(Winner(), "graph:2"); }), HasSubstr("rejected"));
}

TEST_F(Verification, CatchesAWrongBorderBetweenRightCorners) {
  suspect_.after_run = [](const Call& call) {
    ChangeOutput(call, [](const Dims& at, double value) {
      return at[2] == 31 && at[3] > 0 && at[3] < 31 ? value + 0.01 : value;
    });
  };
  EXPECT_THAT(Verdict(), testing::ContainsRegex("wrong: y.[0-9]+, [0-9]+, 31, "));
}

TEST_F(Verification, CatchesAWrongLastElement) {
  suspect_.after_run = [](const Call& call) {
    ChangeOutput(call, [](const Dims& at, double value) {
      return at == Dims{1, 15, 31, 31} ? value + 0.01 : value;
    });
  };
  EXPECT_THAT(Verdict(), HasSubstr("wrong: y[1, 15, 31, 31]"));
}

TEST_F(Verification, AllowsTf32RoundingOnlyToAnEngineThatDeclaresTensorCores) {
  suspect_.before_run = [](const Call& call) {
    for (const Role role : {Role::kX, Role::kW}) {
      auto* data = static_cast<float*>(call.operands[role]);
      const int64_t count = Describe(call.problem, role).elements();
      // float16 has TF32's precision.
      for (int64_t i = 0; i < count; ++i) {
        data[i] = static_cast<float>(RoundTo(DType::kFloat16, data[i]));
      }
    }
  };
  EXPECT_THAT(Verdict(), HasSubstr("wrong"));
  suspect_.traits.tensor_ops = true;
  EXPECT_EQ(Verdict(), "chosen: ");
}

TEST_F(Verification, CatchesOneUnwrittenOutputOfEveryType) {
  for (const char* keys :
       {"dtype=float32", "dtype=float16", "dtype=bfloat16", "dtype=int8", "out_dtype=int32"}) {
    Pose(keys);
    SkipOneOutput();
    EXPECT_EQ(Verdict(), "wrong: 1 outputs are NaN or were never written") << keys;
  }
}

TEST_F(Verification, CatchesAWriteOnEitherSideOfTheOutput) {
  for (const int64_t offset : {int64_t{-1}, Describe(request_.problem, Role::kY).dense_bytes()}) {
    suspect_.after_run = [=](const Call& call) { Output(call)[offset] = 0; };
    EXPECT_EQ(Verdict(), "wrong: it wrote outside its output") << offset;
  }
}

TEST_F(Verification, CatchesAWriteOnEitherSideOfTheWorkspace) {
  suspect_.workspace_bytes = 100;
  for (const int offset : {-1, 100}) {
    suspect_.after_run = [=](const Call& call) { call.workspace[offset] = 0; };
    EXPECT_EQ(Verdict(), "wrong: it wrote outside its workspace") << offset;
  }
  suspect_.after_run = [](const Call& call) { std::memset(call.workspace, 0, 100); };
  EXPECT_EQ(Verdict(), "chosen: ");
}

TEST_F(Verification, CatchesAnEngineThatNeedsAZeroedWorkspace) {
  suspect_.workspace_bytes = sizeof(float);
  suspect_.after_run = [](const Call& call) {
    const double partial_sum = Load(DType::kFloat32, call.workspace, 0);
    ChangeOutput(call, [=](const Dims&, double value) { return value + partial_sum; });
  };
  EXPECT_THAT(Verdict(), AllOf(HasSubstr("wrong"), HasSubstr("nan")));
}

TEST_F(Verification, KeepsTheCallsAliasing) {
  suspect_.before_run = [](const Call& call) {
    if (call.problem.epilogue.empty()) return;
    ChangeOutput(call, [](const Dims&, double) { return 0.0; });
  };
  Pose("epilogue=residual");
  EXPECT_EQ(Verdict(), "chosen: ");
  Pose("in_place=true");
  EXPECT_THAT(Verdict(), HasSubstr("wrong"));
}

}  // namespace
}  // namespace tvm_cudnn
