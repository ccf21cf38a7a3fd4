#include "tvm_cudnn/problem.h"

#include "helpers.h"

namespace tvm_cudnn {
namespace {

const std::string kBase = "n=2 c=4 k=6 size=9x8 filter=3x2 ";

TEST(ProblemText, DefaultsArePrintedAndFurtherKeysAreNot) {
  EXPECT_EQ(Problem::Parse(kBase + "flip=false x_align=256 x_strides=288x72x8x1").ToString(),
            kBase + "stride=1 pad=0 dilation=1 groups=1 layout=NCHW dtype=float32 pass=forward");
}

TEST(ProblemText, EachKeyReachesItsField) {
  const Problem p = Problem::Parse(kBase +
                                   "stride=2x1 pad=0:1x2 dilation=2 groups=2 layout=NHWC "
                                   "dtype=int8 epilogue=bias+leaky_relu(0.5)");
  EXPECT_EQ((Dims{p.n, p.c, p.k, p.groups}), (Dims{2, 4, 6, 2}));
  EXPECT_EQ(p.pad_before, (Dims{0, 2}));
  EXPECT_EQ(p.pad_after, (Dims{1, 2}));
  EXPECT_EQ(p.OutputSize(), (Dims{3, 10}));
  EXPECT_EQ(p.layout, Layout::kChannelsLast);
  EXPECT_EQ(p.out_dtype, DType::kInt8);
  EXPECT_EQ(p.accumulate, DType::kInt32);
  EXPECT_EQ(p.epilogue.at(1).value, 0.5F);
}

TEST(ProblemText, EveryKeySurvivesPrintingAndParsing) {
  const std::string base = kBase + "dtype=float16 epilogue=scale(1e+20)+bias+residual ";
  for (const char* key :
       {"stride=2x3", "pad=0:1x2", "dilation=2", "groups=2", "layout=NHWC", "out_dtype=float32",
        "pass=backward_data", "accumulate=float16", "flip=true", "in_place=true",
        "bias_dtype=float32", "x_strides=288x72x-8x1", "w_align=4", "y_strides=1000x100x10x1"}) {
    const std::string text = Problem::Parse(base + key).ToString();
    EXPECT_THAT(text, AllOf(HasSubstr(key), HasSubstr("scale(1e+20)+bias+residual")));
    EXPECT_EQ(Problem::Parse(text).ToString(), text);
  }
}

TEST(ProblemText, TheRankComesFromAnyKeyThatShowsIt) {
  EXPECT_EQ(Problem::Parse("n=1 c=1 k=1 size=8 filter=3").size, (Dims{8}));
  EXPECT_EQ(Problem::Parse("n=1 c=1 k=1 size=8 filter=3x3").size, (Dims{8, 8}));
  EXPECT_EQ(Problem::Parse("n=1 c=1 k=1 size=8 filter=3 layout=NDHWC").size, (Dims{8, 8, 8}));
}

TEST(ProblemText, CaseOrderAndSpacesDoNotMatter) {
  EXPECT_EQ(Problem::Parse("\tFILTER=3X2 size = 9x8 K=6 c=4 n=2 epilogue=Bias + ReLU"),
            Problem::Parse(kBase + "epilogue=bias+relu"));
}

TEST(ProblemText, AMistakeIsAValueErrorThatNamesIt) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"n=1 c=1 k=1 size=8", "filter is missing"},
      {"n=-1 c=1 k=1 size=8 filter=3", "n must be from 0"},
      {"n=1.5 c=1 k=1 size=8 filter=3", "n: '1.5' is not a whole number"},
      {"n=1 c=99999999999999999999 k=1 size=8 filter=3", "too large"},
      {"n=1 c=1 k=1 size=2x2x2x2 filter=1", "1 to 3 spatial axes"},
      {"n=999999999 c=999999999 k=1 size=999999999 filter=1", "2^48"},
      {kBase + "n=3", "'n' is given twice"},
      {kBase + "padding=1", "unknown key 'padding'"},
      {kBase + "relu", "expected key=value"},
      {kBase + "stride=0", "stride must be from 1"},
      {kBase + "stride=1x1x1", "stride: '1x1x1' has 3 axes"},
      {kBase + "pad=-1", "padding must be from 0"},
      {kBase + "pad=1:2:3", "before:after"},
      {kBase + "dilation=5", "the filter w spans 11"},
      {kBase + "groups=4", "groups=4 must divide"},
      {kBase + "layout=NCW", "NCW does not have 2 spatial axes"},
      {kBase + "epilogue=bias+bias", "bias appears twice"},
      {kBase + "epilogue=relu(1)", "relu takes no number"},
      {kBase + "epilogue=scale(nan)", "finite"},
      {kBase + "epilogue=leaky_relu(0,1)", "needs a number"},
      {kBase + "in_place=true", "there must be a residual"},
      {kBase + "bias_dtype=float16", "the epilogue reads no bias"},
      {kBase + "x_align=24", "not a power of two"},
      {kBase + "x_align=2", "x is aligned to 2 bytes"},
      {kBase + "y_strides=294x49x1x1", "overlap itself"},
  };
  for (const auto& item : cases) EXPECT_ERROR(ValueError, Problem::Parse(item.first), item.second);
}

TEST(ProblemText, AMistakeInATypeIsATypeError) {
  EXPECT_ERROR(TypeError, Problem::Parse(kBase + "dtype=int16"), "dtype: 'int16'");
  EXPECT_ERROR(TypeError, Problem::Parse(kBase + "dtype=int32"), "x is int32");
  EXPECT_ERROR(TypeError, Problem::Parse(kBase + "out_dtype=int8"), "y cannot be int8");
  EXPECT_ERROR(TypeError, Problem::Parse(kBase + "accumulate=float16"), "accumulate cannot");
}

TEST(Workloads, HaveCommentsNamesAndCountsWithAnyLineEnds) {
  const std::vector<Layer> layers = ParseWorkload(
      "# a model\rname=conv#1 " + kBase + "count=3 # the stem\r\n\n" + kBase, "model");
  ASSERT_EQ(layers.size(), 2U);
  EXPECT_EQ(layers[0].name, "conv#1");
  EXPECT_EQ(layers[0].count, 3);
  EXPECT_EQ(layers[1].count, 1);
  EXPECT_EQ(layers[1].problem, Problem::Parse(kBase));
}

TEST(Workloads, AMistakeNamesTheFileAndTheLine) {
  EXPECT_ERROR(ValueError, ParseWorkload("#\r\n\r\n" + kBase + "count=0", "m.txt"),
               "m.txt:3: count");
  EXPECT_ERROR(ValueError, ParseWorkload("# nothing\n", "m.txt"), "m.txt holds no problem");
  const TemporaryFolder folder;
  EXPECT_ERROR(ValueError, ReadWorkload(folder / "absent.txt"), "absent.txt: No such file");
}

TEST(ProblemText, TakesTheSpellingsThatPeopleUse) {
  const std::string start = "n=1 c=2 k=2 ";
  for (const auto& [typed, plain] : std::vector<std::pair<std::string, std::string>>{
           {"size=9×8 filter=3 × 2 dtype=FP16", "size=9x8 filter=3x2 dtype=float16"},
           {"size=9 filter=3 dtype=half out_dtype=fp32",
            "size=9 filter=3 dtype=float16 out_dtype=float32"},
           {"size=9 filter=3 dtype=bf16 pad=Valid", "size=9 filter=3 dtype=bfloat16"},
           {"pad=SAME size=8x9 filter=3x4 stride=2x1 dilation=1x2",
            "pad=0:1x3 size=8x9 filter=3x4 stride=2x1 dilation=1x2"}}) {
    EXPECT_EQ(Problem::Parse(start + typed).ToString(), Problem::Parse(start + plain).ToString());
  }
}

}  // namespace
}  // namespace tvm_cudnn
