#include "problem/binding.h"

#include "helpers.h"
#include "host_tensor.h"

namespace tvm_cudnn {
namespace {

class Binding : public testing::Test {
 protected:
  Problem Bind(const std::string& spec = "", const std::vector<const DLTensor*>& operands = {}) {
    std::vector<const DLTensor*> tensors = {&x_.dl, &w_.dl, &y_.dl};
    tensors.insert(tensors.begin() + 2, operands.begin(), operands.end());
    const TensorList list{tensors.data(), tensors.size()};
    Problem problem = BindProblem(Pass::kForward, ParseSpec(spec), list);
    if (problem.n > 0) located_ = Placement(problem).Locate(list);
    return problem;
  }

  static Problem Expected(const std::string& keys = "") {
    return Problem::Parse("n=2 c=4 k=6 size=5x7 filter=3x2 " + keys);
  }

  HostTensor x_{{2, 4, 5, 7}};
  HostTensor w_{{6, 4, 3, 2}};
  HostTensor y_{{2, 6, 3, 6}};
  Operands located_;
};

TEST_F(Binding, NullStridesMeanDense) {
  EXPECT_EQ(Bind(), Expected());
  x_.dl.strides = w_.dl.strides = y_.dl.strides = nullptr;
  EXPECT_EQ(Bind(), Expected());
}

TEST_F(Binding, TheStridesChooseTheLayout) {
  for (const DLTensor* t : {&x_.dl, &w_.dl, &y_.dl}) {
    t->strides[1] = 1;
    t->strides[3] = t->shape[1];
    t->strides[2] = t->shape[1] * t->shape[3];
  }
  EXPECT_EQ(Bind("layout=NCHW"), Expected("layout=NHWC"));
}

TEST_F(Binding, TheStrideOfAnAxisOfSizeOneIsIgnored) {
  x_.dl.shape[0] = y_.dl.shape[0] = 1;
  const Problem dense = Bind();
  x_.dl.strides[0] = 12345;
  y_.dl.strides[0] = 0;
  EXPECT_EQ(Bind(), dense);
}

TEST_F(Binding, TheByteOffsetMovesTheDataAndCountsForAlignment) {
  x_.dl.byte_offset = 24;
  EXPECT_EQ(Bind(), Expected("x_align=8"));
  EXPECT_EQ(located_[Role::kX], static_cast<char*>(x_.dl.data) + 24);
  w_.dl.byte_offset = 2;
  EXPECT_ERROR(ValueError, Bind(), "w is aligned to 2 bytes");
}

TEST_F(Binding, AWrongRankOrShapeNamesTheArgument) {
  EXPECT_ERROR(ValueError, Bind("pad=1"), "y has shape (2, 6, 3, 6), but must be (2, 6, 5, 8)");
  EXPECT_ERROR(ValueError, Bind("groups=2"), "w has shape (6, 4, 3, 2) with 4 input channels");
  EXPECT_ERROR(ValueError, Bind("groups=0"), "groups must be from 1");
  EXPECT_ERROR(ValueError, Bind("epilogue=residual", {&x_.dl}), "residual has shape");
  y_.dl.ndim = 3;
  EXPECT_ERROR(ValueError, Bind(), "y has shape (2, 6, 3)");
  w_.dl.ndim = 3;
  EXPECT_ERROR(ValueError, Bind(), "w has 3 axes");
  x_.dl.ndim = 2;
  EXPECT_ERROR(ValueError, Bind(), "x has 2 axes");
}

TEST_F(Binding, AWrongTypeNamesTheArgument) {
  y_.dl.dtype = {kDLInt, 32, 1};
  EXPECT_ERROR(TypeError, Bind(), "y cannot be int32");
  w_.dl.dtype = {kDLFloat, 16, 1};
  EXPECT_ERROR(TypeError, Bind(), "w is float16, but x is float32");
  x_.dl.dtype = {kDLFloat, 32, 4};
  EXPECT_ERROR(TypeError, Bind(), "x's type: 'float32x4'");
}

TEST_F(Binding, AWrongDeviceNamesTheArgument) {
  x_.dl.device = w_.dl.device = {kDLCUDA, 0};
  EXPECT_ERROR(ValueError, Bind(), "y is on cpu, but x is on cuda:0");
  w_.dl.device.device_id = 1;
  EXPECT_ERROR(ValueError, Bind(), "w is on cuda:1");
}

TEST_F(Binding, TheSpecHoldsNothingUnknownOrThatTheTensorsSay) {
  EXPECT_ERROR(ValueError, Bind("strides=2"), "spec: unknown key 'strides'");
  EXPECT_ERROR(ValueError, Bind("n=2"), "spec: unknown key 'n'");
  EXPECT_ERROR(TypeError, Bind("epilogue=bias"), "expected the tensors x, w, bias, y");
}

TEST_F(Binding, ABiasIsAVectorOrBroadcastsOntoTheChannels) {
  HostTensor bias({1, 6, 1, 1});
  EXPECT_EQ(Bind("epilogue=bias", {&bias.dl}), Expected("epilogue=bias"));
  HostTensor along_width({1, 1, 1, 6});
  EXPECT_ERROR(ValueError, Bind("epilogue=bias", {&along_width.dl}), "bias has shape");
  HostTensor vector({6, 1, 1, 1}, {2, 1, 1, 1});
  vector.dl.ndim = 1;
  EXPECT_EQ(Bind("epilogue=bias", {&vector.dl}), Expected("epilogue=bias bias_strides=6x2x1x1"));
}

TEST_F(Binding, TheOutputMayTouchAnInputButNotOverlapIt) {
  y_.dl.data = x_.dl.data;
  y_.dl.byte_offset = 280 * sizeof(float);
  EXPECT_EQ(Bind(), Expected());
  y_.dl.byte_offset -= sizeof(float);
  EXPECT_ERROR(ValueError, Bind(), "y overlaps x");
  y_.dl.data = w_.dl.data;
  y_.dl.byte_offset = 0;
  EXPECT_ERROR(ValueError, Bind(), "y overlaps w");
}

TEST_F(Binding, SlicesOfOneBufferMayTakeTurnsButNotShareAChannel) {
  // Four of each pixel's twelve channels are x, and six are y.
  y_.dl.data = x_.dl.data;
  for (const DLTensor* t : {&x_.dl, &y_.dl}) {
    const std::array<int64_t, 4> strides = {420, 1, 84, 12};
    std::copy(strides.begin(), strides.end(), t->strides);
  }
  for (const int first : {4, 5, 6, 16}) {
    y_.dl.byte_offset = first * sizeof(float);
    EXPECT_NO_THROW(Bind()) << first;
  }
  for (const int first : {0, 3, 7, 15}) {
    y_.dl.byte_offset = first * sizeof(float);
    EXPECT_ERROR(ValueError, Bind(), "y overlaps x");
  }
}

TEST_F(Binding, OverlapFollowsNegativeStrides) {
  y_.dl.data = x_.dl.data;
  x_.dl.byte_offset = 300 * sizeof(float);
  EXPECT_EQ(Bind(), Expected());
  x_.dl.strides[0] *= -1;
  EXPECT_ERROR(ValueError, Bind(), "y overlaps x");
}

TEST_F(Binding, TheResidualMayBeTheOutputButNotAShiftedView) {
  DLTensor residual = y_.dl;
  EXPECT_TRUE(Bind("epilogue=residual", {&residual}).in_place);
  residual.byte_offset = 16;
  EXPECT_ERROR(ValueError, Bind("epilogue=residual", {&residual}), "y overlaps residual");
}

TEST_F(Binding, OnlyAnEmptyBatchMayHaveNullPointers) {
  x_.dl.data = y_.dl.data = nullptr;
  EXPECT_ERROR(ValueError, Bind(), "x's data pointer is null");
  x_.dl.shape[0] = y_.dl.shape[0] = 0;
  DLTensor residual = y_.dl;
  residual.dtype.bits = 16;
  EXPECT_FALSE(Bind("epilogue=residual", {&residual}).in_place);
}

}  // namespace
}  // namespace tvm_cudnn
