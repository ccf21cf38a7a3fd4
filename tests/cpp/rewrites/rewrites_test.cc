#include <algorithm>

#include "backends/reference/host_device.h"
#include "backends/reference/reference_backend.h"
#include "helpers.h"
#include "host_tensor.h"
#include "problem/binding.h"
#include "problem/dtype.h"
#include "rewrites/staging.h"
#include "rewrites/unfuse.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

class Rewrites : public testing::Test {
 protected:
  std::shared_ptr<const Plan> Wrap(const Rewrite& rewrite, const Problem& problem) {
    return rewrite.Wrap(problem, ReferenceBackend().Build(rewrite.Apply(problem).value(), {}, {}),
                        device_);
  }

  void Run(const Rewrite& rewrite, const std::string& spec,
           const std::vector<const DLTensor*>& tensors) {
    const TensorList list{tensors.data(), tensors.size()};
    const Problem problem = BindProblem(Pass::kForward, ParseSpec(spec), list);
    device_.Execute(Wrap(rewrite, problem), Placement(problem).Locate(list), nullptr);
  }

  // relu(conv + y), over y itself.
  void ExpectInPlace(const Rewrite& rewrite, HostTensor& y) {
    HostTensor x({2, 3, 4, 5});
    HostTensor w({4, 3, 3, 3});
    for (HostTensor* tensor : {&x, &w, &y}) tensor->Randomize();
    std::vector<float> expected = Convolve(x, w, 1);
    const std::vector<float> residual = y.Values();
    for (size_t i = 0; i < expected.size(); ++i) {
      expected[i] = std::max(expected[i] + residual[i], 0.0F);
    }
    Run(rewrite, "pad=1 epilogue=residual+relu", {&x.dl, &w.dl, &y.dl, &y.dl});
    EXPECT_EQ(y.Values(), expected);
    EXPECT_EQ(y.CountWritten(), 160);
  }

  static Problem Small(const std::string& keys) {
    return Problem::Parse("n=2 c=4 k=4 size=5x5 filter=3x3 " + keys);
  }

  HostDevice device_;
};

TEST_F(Rewrites, NeitherAppliesToAPlainConvolution) {
  EXPECT_FALSE(Staging().Apply(Small("")));
  EXPECT_FALSE(Unfuse().Apply(Small("")));
}

TEST_F(Rewrites, StagingServesReversedBroadcastAndUnalignedOperandsAndSkipsTheOutputsGaps) {
  HostTensor x({2, 3, 4, 5}, {60, 20, -5, 1}, 15);
  HostTensor w({4, 3, 3, 3}, {9, 0, 3, 1}, 1);
  HostTensor y({2, 4, 4, 5}, {400, 50, 11, 2}, 3);
  x.Randomize();
  w.Randomize();
  Run(Staging(), "pad=1", {&x.dl, &w.dl, &y.dl});
  EXPECT_EQ(y.Values(), Convolve(x, w, 1));
  EXPECT_EQ(y.CountWritten(), 160);
}

TEST_F(Rewrites, OnlyAnAlignedSliceOfDenseChannelsHasAGap) {
  for (const auto& [keys, gap] :
       std::vector<std::pair<std::string, int>>{{"layout=NHWC x_strides=300x60x12x1", 8},
                                                {"layout=NHWC", 0},
                                                {"layout=NHWC x_strides=300x60x12x1 x_align=8", 0},
                                                {"layout=NHWC x_strides=150x30x6x1", 0},
                                                {"layout=NHWC x_strides=360x72x12x1", 0},
                                                {"layout=NHWC x_strides=300x60x12x2", 0},
                                                {"layout=NHWC x_strides=300x12x60x1", 0},
                                                {"x_strides=300x1x60x12", 0}}) {
    EXPECT_EQ(SliceGap(Small(keys), Role::kX), gap) << keys;
  }
}

TEST_F(Rewrites, StagingWorksInPlace) {
  HostTensor y({2, 4, 4, 5}, {400, 50, 11, 2}, 3);
  ExpectInPlace(Staging(), y);
}

TEST_F(Rewrites, StagingKeepsAnUnalignedInPlaceCallInPlace) {
  const std::string keys = "epilogue=residual+relu in_place=true";
  const Problem unaligned = Small(keys + " residual_align=4 y_align=4");
  const Problem staged = Staging().Apply(unaligned).value();
  EXPECT_TRUE(staged.in_place);
  EXPECT_EQ(staged.ToString(), Small(keys).ToString());
  // The residual and y share one copy.
  EXPECT_EQ(Wrap(Staging(), unaligned)->workspace_bytes(),
            AlignUp(Describe(staged, Role::kY).dense_bytes()));

  HostTensor y({2, 4, 4, 5}, {}, 1);
  ExpectInPlace(Staging(), y);
}

TEST_F(Rewrites, UnfuseWorksInPlace) {
  HostTensor y({2, 4, 4, 5});
  ExpectInPlace(Unfuse(), y);
}

TEST_F(Rewrites, UnfuseKeepsSumsWideEnoughForTheOutput) {
  const auto sums = [](const char* keys) { return Unfuse().Apply(Small(keys)).value().out_dtype; };
  EXPECT_EQ(sums("dtype=int8 epilogue=scale(0.01)"), DType::kInt32);
  EXPECT_EQ(sums("dtype=float16 out_dtype=float32 epilogue=bias"), DType::kFloat32);
  EXPECT_EQ(sums("dtype=float16 out_dtype=bfloat16"), DType::kFloat32);
  EXPECT_EQ(sums("dtype=float16 epilogue=scale(0.001)"), DType::kFloat32);
}

TEST_F(Rewrites, UnfuseComputesAgainASumThatOverflowedFloat16) {
  for (const std::string pass : {"forward", "backward_data"}) {
    const Problem problem =
        Problem::Parse("n=1 c=1 k=1 size=1 filter=1 dtype=float16 epilogue=bias pass=" + pass);
    PerRole<uint16_t> elements;
    Operands operands;
    for (const Role role : RolesOf(problem)) {
      operands[role] = &elements[role];
      StoreValue(DType::kFloat16, operands[role], 0, role == Role::kBias ? -60000 : 300);
    }
    device_.Execute(Wrap(Unfuse(), problem), operands, nullptr);
    EXPECT_EQ(Load(DType::kFloat16, operands[OutputOf(problem)], 0), 30000) << pass;
  }
}

TEST_F(Rewrites, StayInsideTheirWorkspaceAndAgreeWithTheOracleInEveryType) {
  HostProfiler profiler;
  for (const std::string types : {"dtype=float16", "dtype=bfloat16 out_dtype=float32",
                                  "dtype=float32 out_dtype=float16", "dtype=int8 layout=NHWC"}) {
    const std::string keys = types + " epilogue=scale+bias+silu+residual";
    const Problem fused = Small(keys);
    EXPECT_EQ(Verify(profiler, fused, *Wrap(Unfuse(), fused), {}).mismatch, std::nullopt) << keys;
    const Problem odd = Small(keys + " x_align=4 bias_align=4 residual_align=8 y_align=4");
    EXPECT_EQ(Verify(profiler, odd, *Wrap(Staging(), odd), {}).mismatch, std::nullopt) << keys;
  }
}

}  // namespace
}  // namespace tvm_cudnn
