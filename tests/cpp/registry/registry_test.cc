#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "helpers.h"
#include "host_tensor.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

using tvm::ffi::Function;

class Registry : public testing::Test {
 protected:
  Registry() {
    Init();
    x_.Randomize();
    w_.Randomize();
  }

  static Function Get(const char* name) { return Function::GetGlobalRequired(name); }

  const ScopedSettings no_store_{SettingValues{{"plan_store", "off"}}};
  HostTensor x_{{2, 3, 4, 5}};
  HostTensor w_{{4, 3, 3, 3}};
  HostTensor y_{{2, 4, 4, 5}};
};

TEST_F(Registry, APackedCallConvolvesAndAWarmOneReadsItsOwnTensors) {
  const Function forward = Get("tvm_cudnn.conv.forward");
  forward("pad=1", &x_.dl, &w_.dl, &y_.dl);
  EXPECT_EQ(y_.Values(), Convolve(x_, w_, 1));
  const size_t decisions = Reports().size();
  HostTensor x({2, 3, 4, 5});
  HostTensor y({2, 4, 4, 5});
  x.Randomize();
  forward("pad=1", &x.dl, &w_.dl, &y.dl);
  EXPECT_EQ(y.Values(), Convolve(x, w_, 1));
  EXPECT_EQ(Reports().size(), decisions);
}

TEST_F(Registry, AWarmCallStillChecksForOverlap) {
  Forward("pad=1", {&x_.dl, &w_.dl, &y_.dl});
  y_.dl.data = x_.dl.data;
  y_.dl.byte_offset = 16;
  EXPECT_ERROR(ValueError, Forward("pad=1", {&x_.dl, &w_.dl, &y_.dl}), "y overlaps x");
}

TEST_F(Registry, AMistakeKeepsItsKindAndNamesTheFunctionAndTheArgument) {
  const Function forward = Get("tvm_cudnn.conv.forward");
  const auto error_of = [&](auto... arguments) -> std::string {
    try {
      forward(arguments...);
    } catch (const tvm::ffi::Error& error) {
      return error.kind() + ": " + error.message();
    }
    return "none";
  };
  EXPECT_THAT(error_of("", &x_.dl, &w_.dl, &y_.dl),
              HasSubstr("ValueError: tvm_cudnn.conv.forward: y has shape"));
  EXPECT_THAT(error_of("", &x_.dl, 3, &y_.dl), AllOf(HasSubstr("TypeError"), HasSubstr("w, must")));
  EXPECT_THAT(error_of("", &x_.dl, &w_.dl), HasSubstr("y, is missing"));
  EXPECT_EQ(y_.CountWritten(), 0);
}

TEST_F(Registry, AnUpstreamNameThatIsTakenStaysUnlessReplacingIsAskedFor) {
  const char* name = "tvm.contrib.cudnn.conv2d.forward";
  Function::SetGlobal(name, Function::FromTyped([] { return 42; }), /*override=*/true);
  Init();
  EXPECT_EQ(Get(name)().cast<int>(), 42);
  Init(/*replace=*/true);
  Get(name)(/*mode=*/1, /*format=*/0, /*algo=*/-1, 1, 1, 1, 1, 1, 1, &x_.dl, &w_.dl, &y_.dl,
            "float32", /*groups=*/1);
  EXPECT_EQ(y_.Values(), Convolve(x_, w_, 1));
}

}  // namespace
}  // namespace tvm_cudnn
