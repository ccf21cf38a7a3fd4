#include "gpu_test.h"
#include "tuning/catalog.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

using testing::HasSubstr;

class GemmTest : public GpuTest {
 protected:
  static const Backend& Gemm() { return Named(RealPlatform().backends, "gemm"); }

  static std::vector<Offer> Offers(const Problem& problem, bool tensor_ops) {
    Query query;
    query.tensor_ops = tensor_ops;
    query.workspace_limit = int64_t{1} << 30;
    return Gemm().List(problem, query);
  }

  // Builds each candidate from the text of its id alone, as the store does.
  static void CheckAll(const std::string& text, bool tensor_ops, double largest_error) {
    SCOPED_TRACE(text);
    const Platform platform = RealPlatform();
    const Problem problem = Problem::Parse(text);
    ASSERT_EQ(Gemm().Refusal(problem), std::nullopt);
    std::vector<Offer> offers;
    EXPECT_NO_THROW(offers = Offers(problem, tensor_ops));
    EXPECT_FALSE(offers.empty());
    const Catalog catalog(platform, problem);
    const auto profiler = platform.device->OpenProfiler();
    for (const Offer& offer : offers) {
      SCOPED_TRACE(offer.id.ToString());
      const Candidate candidate = catalog.Resolve(PlanId::Parse(offer.id.ToString()));
      EXPECT_EQ(candidate.traits.tensor_ops, tensor_ops);
      Verdict verdict;
      EXPECT_NO_THROW(verdict = Verify(*profiler, problem, *catalog.Build(candidate.id, ""),
                                       candidate.traits, {7, int64_t{1} << 18}));
      EXPECT_EQ(verdict.mismatch, std::nullopt);
      EXPECT_LE(verdict.relative_error, largest_error);
    }
  }

  static void CheckInEveryType(const std::string& text) {
    CheckAll(text + " dtype=float32", true, 1e-2);
    CheckAll(text + " dtype=float16", true, 1e-2);
    CheckAll(text + " dtype=bfloat16", true, 5e-2);
  }
};

TEST_F(GemmTest, EveryCandidateIsRightWithEveryEpilogue) {
  for (const char* epilogue : {"none", "bias", "relu", "bias+gelu_tanh", "residual",
                               "bias+residual+relu", "residual+bias+relu in_place=true"}) {
    CheckInEveryType(std::string("n=3 c=72 k=40 size=13x11 filter=1x1 layout=NHWC epilogue=") +
                     epilogue);
  }
}

TEST_F(GemmTest, EveryCandidateIsRightOnOddChannelsAndLongSums) {
  CheckInEveryType("n=2 c=37 k=21 size=53 filter=1 layout=NWC epilogue=bias+relu");
  CheckInEveryType(
      "n=1 c=4104 k=24 size=2x3x3 filter=1x1x1 layout=NDHWC epilogue=bias+residual+relu "
      "in_place=true");
}

TEST_F(GemmTest, EveryCandidateIsRightWithChannelsFirst) {
  CheckInEveryType("n=3 c=40 k=24 size=12x10 filter=1x1");
  CheckInEveryType("n=5 c=19 k=27 size=7x9 filter=1x1 epilogue=residual in_place=true");
  CheckInEveryType("n=2 c=40 k=24 size=12x10 filter=1x1 epilogue=residual+relu");
}

TEST_F(GemmTest, EveryCandidateIsRightWithAWiderOutput) {
  CheckAll("n=3 c=72 k=40 size=13x11 filter=1x1 layout=NHWC dtype=float16 out_dtype=float32", true,
           1e-5);
}

TEST_F(GemmTest, Float32IsAccurateWithoutTensorOps) {
  CheckAll("n=3 c=264 k=40 size=13x11 filter=1x1 layout=NHWC epilogue=bias+relu", false, 1e-5);
  CheckAll("n=3 c=264 k=40 size=12x10 filter=1x1", false, 1e-5);
}

TEST_F(GemmTest, RefusesWhatIsNotOneMatrixProduct) {
  for (const char* rest :
       {"filter=3x1", "filter=1x1 stride=1x2", "filter=1x1 pad=0:1", "filter=1x1 groups=2",
        "filter=1x1 dtype=int8", "filter=1x1 epilogue=bias",
        "filter=1x1 layout=NHWC epilogue=relu+bias", "filter=1x1 layout=NHWC epilogue=bias+gelu"}) {
    const Problem problem = Problem::Parse(std::string("n=1 c=8 k=8 size=9x9 ") + rest);
    EXPECT_NE(Gemm().Refusal(problem), std::nullopt) << rest;
  }
}

TEST_F(GemmTest, TraitsFollowTheReductionScheme) {
  const Problem problem = Problem::Parse("n=1 c=8 k=8 size=9x9 filter=1x1 dtype=float16");
  const auto traits = [&](int scheme) {
    return Gemm().Inspect(problem, {"gemm", "6", {{"tensor_ops", 1}, {"reduction", scheme}}});
  };
  EXPECT_TRUE(traits(1).nondeterministic && traits(1).reduced_reduction);
  EXPECT_FALSE(traits(2).nondeterministic || traits(2).reduced_reduction);
  EXPECT_TRUE(!traits(4).nondeterministic && traits(4).reduced_reduction);
}

TEST_F(GemmTest, AnIdWithAnUnknownKnobIsAnError) {
  const Problem problem = Problem::Parse("n=1 c=8 k=8 size=9x9 filter=1x1 layout=NHWC");
  PlanId id = Offers(problem, true).at(0).id;
  id.knobs["colour"] = 1;
  EXPECT_THAT([&] { Gemm().Build(problem, id, ""); },
              testing::ThrowsMessage<RuntimeError>(HasSubstr("colour")));
}

}  // namespace
}  // namespace tvm_cudnn
