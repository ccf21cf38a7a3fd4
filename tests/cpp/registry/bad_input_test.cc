#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <map>
#include <set>

#include "../../fuzz/readers.h"
#include "helpers.h"
#include "host_tensor.h"
#include "store/store_file.h"
#include "support/text.h"
#include "tuning/denylist.h"
#include "tvm_cudnn/deploy.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

namespace ffi = tvm::ffi;
using testing::StartsWith;
using Arguments = std::vector<ffi::AnyView>;

// "Kind: message", or empty.
std::string ErrorOf(const std::string& name, const Arguments& arguments) {
  try {
    ffi::Any result;
    ffi::Function::GetGlobalRequired(name).CallPacked(arguments.data(), arguments.size(), &result);
  } catch (const ffi::Error& error) {
    return error.kind() + ": " + error.message();
  }
  return "";
}

// As a C caller may pass it. The C++ wrappers refuse to.
ffi::AnyView NullOf(int32_t type_index) {
  TVMFFIAny raw{};
  raw.type_index = type_index;
  return ffi::AnyView::CopyFromTVMFFIAny(raw);
}

class PackedFunctions : public testing::Test {
 protected:
  PackedFunctions() {
    Init(/*replace=*/true);
    for (HostTensor* tensor : {&a_, &b_, &volume_, &bias_}) tensor->Randomize();
    bias_.dl.ndim = 1;
    for (DLTensor* tensor : {&volume_.dl, &volume_out_.dl}) {
      tensor->ndim = 5;
      tensor->shape = ones_.data();
      tensor->strides = nullptr;
    }
  }

  // A right call of each. With a side of 3 and a pad of 1, every operand has the same shape.
  std::map<std::string, Arguments> RightCalls() {
    const std::string upstream = "tvm.contrib.cudnn.";
    void* one = steps_.data();
    void* shape = shape_.data();
    const Arguments query = {0, 2, one, one, one, shape, shape, shape, "float32", "float32", 1};
    std::map<std::string, Arguments> calls = {
        {upstream + "conv.find_algo", query},
        {upstream + "conv.output_shape_from_cudnn", query},
        {upstream + "conv2d+bias+act.forward",
         {1, 0, -1, 1, 1, 1, 1, 1, 1, 1, 0.0, &a_.dl, &b_.dl, &bias_.dl, &out_.dl, "float32", 1}},
        {upstream + "conv3d.forward",
         {1, 0, -1, 0, 0, 0, 1, 1, 1, 1, 1, 1, &volume_.dl, &volume_.dl, &volume_out_.dl, "float32",
          1}},
        {upstream + "softmax.forward", {&a_.dl, &out_.dl, 1}},
        {upstream + "log_softmax.forward", {&a_.dl, &out_.dl, 1}},
        {upstream + "exists", {}},
        {"tvm_cudnn.attention", {"scale=0.5", &a_.dl, &b_.dl, &b_.dl, &a_.dl, &out_.dl}},
        {"tvm_cudnn.choose_plans", {"n=1 c=3 k=3 size=3x3 filter=3x3", &a_.dl}},
        {"tvm_cudnn.chain.forward",
         {"n=3 c=3 k=3 size=3x3 filter=3 pad=1 | k=3 filter=3 pad=1", &a_.dl, &b_.dl, &b_.dl,
          &out_.dl}},
        {"tvm_cudnn.prepare", {&b_.dl}},
        {"tvm_cudnn.require", {true, "too small", &a_.dl}},
        {"tvm_cudnn.matmul", {&a_.dl, &b_.dl, &out_.dl}},
        {"tvm_cudnn.deploy.register_kernel_compiler", {}}};
    for (const char* pass : {"forward", "backward_data", "backward_filter"}) {
      calls[Concat("tvm_cudnn.conv.", pass)] = {"pad=1", &a_.dl, &b_.dl, &out_.dl};
      calls[Concat(upstream, "conv2d.", pass)] = {1, 0, -1,     1,      1,        1,         1,
                                                  1, 1, &a_.dl, &b_.dl, &out_.dl, "float32", 1};
      (calls[Concat(upstream, "conv.", pass, "_find_algo")] = query).emplace_back(false);
    }
    return calls;
  }

  // Puts each of `wrongs_for(argument)` in each argument's place, and expects a caller's error.
  void ExpectEachRefused(const std::function<Arguments(const ffi::AnyView&)>& wrongs_for,
                         const std::set<std::string>& except = {}) {
    for (const auto& [name, right] : RightCalls()) {
      if (except.count(name) > 0) continue;
      for (size_t i = 0; i < right.size(); ++i) {
        int number = 0;
        for (const ffi::AnyView& wrong : wrongs_for(right[i])) {
          Arguments arguments = right;
          arguments[i] = wrong;
          EXPECT_THAT(ErrorOf(name, arguments), testing::AnyOf(StartsWith("TypeError: " + name),
                                                               StartsWith("ValueError: " + name)))
              << "argument " << i << ", wrong value " << number;
          ++number;
        }
      }
    }
    EXPECT_EQ(out_.CountWritten() + volume_out_.CountWritten(), 0);
  }

  const ScopedSettings no_store_{SettingValues{{"plan_store", "off"}}};
  HostTensor a_{{3, 3, 3, 3}}, b_{{3, 3, 3, 3}}, out_{{3, 3, 3, 3}}, bias_{{3, 1, 1, 1}};
  HostTensor volume_{{1, 1, 1, 1}}, volume_out_{{1, 1, 1, 1}};
  std::array<int64_t, 5> ones_{1, 1, 1, 1, 1};
  std::array<int32_t, 2> steps_{1, 1};
  std::array<int32_t, 4> shape_{3, 3, 3, 3};
};

TEST_F(PackedFunctions, EachOneThatIsRegisteredHasARightCallHere) {
  const auto names = ffi::Function::GetGlobalRequired("ffi.FunctionListGlobalNamesFunctor")()
                         .cast<ffi::Function>();
  const auto calls = RightCalls();
  size_t ours = 0;
  for (int i = 0; i < names(-1).cast<int>(); ++i) {
    const auto name = names(i).cast<std::string>();
    if (name.find("cudnn") == std::string::npos) continue;
    ASSERT_EQ(calls.count(name), 1U) << name;
    EXPECT_EQ(ErrorOf(name, calls.at(name)), "");
    ++ours;
  }
  EXPECT_EQ(ours, calls.size());
}

TEST_F(PackedFunctions, RefuseEveryWrongNumberOfArguments) {
  for (auto [name, arguments] : RightCalls()) {
    const size_t right = arguments.size();
    arguments.resize(right + 8, &a_.dl);
    for (size_t count = 0; count <= arguments.size(); ++count) {
      const bool leaves_out_a_bias = name == "tvm_cudnn.attention" && count + 1 == right;
      if (count == right || leaves_out_a_bias) continue;
      EXPECT_THAT(ErrorOf(name, {arguments.begin(), arguments.begin() + count}),
                  StartsWith("TypeError: " + name));
    }
  }
  EXPECT_EQ(out_.CountWritten(), 0);
}

TEST_F(PackedFunctions, RefuseEveryWrongTypeAndNullPointer) {
  const ffi::Function function = ffi::Function::FromTyped([] {});
  ExpectEachRefused(
      [&](const ffi::AnyView& right) {
        Arguments wrongs = {nullptr,
                            function,
                            "garbage\xFF",
                            NullOf(kTVMFFIOpaquePtr),
                            NullOf(kTVMFFIDLTensorPtr),
                            NullOf(kTVMFFIRawStr)};
        if (right.type_index() != kTVMFFIFloat) wrongs.emplace_back(1.5);
        if (!right.try_cast<double>()) wrongs.emplace_back(7);
        if (right.type_index() != kTVMFFIDLTensorPtr) wrongs.emplace_back(&a_.dl);
        return wrongs;
      },
      {"tvm_cudnn.require"});  // Any text is a message.
}

TEST_F(PackedFunctions, RequireGivesItsMessage) {
  EXPECT_EQ(ErrorOf("tvm_cudnn.require", {false, "it needs 4 rows", &a_.dl}),
            "ValueError: tvm_cudnn.require: it needs 4 rows, but got the shape [3, 3, 3, 3]");
  EXPECT_THAT(ErrorOf("tvm_cudnn.require", {false, "", nullptr}), HasSubstr("x, must be a tensor"));
  EXPECT_THAT(ErrorOf("tvm_cudnn.require", {"true", "too small", &a_.dl}), StartsWith("TypeError"));
  EXPECT_THAT(ErrorOf("tvm_cudnn.require", {true, nullptr, &a_.dl}), StartsWith("TypeError"));
}

TEST_F(PackedFunctions, RefuseNumbersThatOverflowOrAreNegative) {
  ExpectEachRefused([&](const ffi::AnyView& right) {
    if (right.type_index() != kTVMFFIInt) return Arguments();
    return Arguments{INT64_MAX, INT64_MIN, int64_t{1} << 32, -9};
  });
  for (const char* spec : {"stride=0", "stride=-1", "dilation=0", "groups=0", "pad=4294967296"}) {
    EXPECT_THAT(ErrorOf("tvm_cudnn.conv.forward", {spec, &a_.dl, &b_.dl, &out_.dl}),
                AllOf(HasSubstr(Split(spec, '=')[0]), HasSubstr("must be from")));
  }
}

TEST_F(PackedFunctions, RefuseEveryBrokenTensor) {
  std::array<int64_t, 5> huge{};
  std::array<int64_t, 5> negative{};
  huge.fill(INT64_MAX);
  negative.fill(INT64_MIN);
  const std::vector<std::function<void(DLTensor&)>> breaks = {
      [](DLTensor& t) { t.data = nullptr; },
      [](DLTensor& t) { t.shape = nullptr; },
      [](DLTensor& t) { t.ndim = -1; },
      [](DLTensor& t) { t.ndim = INT32_MAX; },
      [](DLTensor& t) { t.ndim = 0; },
      [](DLTensor& t) { t.byte_offset = 1; },
      [](DLTensor& t) { t.dtype.lanes = 4; },
      [](DLTensor& t) { t.dtype.bits = 0; },
      [](DLTensor& t) { t.dtype.code = 100; },
      [](DLTensor& t) { t.dtype.code = 200; },
      [](DLTensor& t) { t.device.device_type = kDLVulkan; },
      [&](DLTensor& t) { t.shape = huge.data(); },
      [&](DLTensor& t) { t.shape = negative.data(); },
      // The stride of an axis of one element means nothing.
      [&](DLTensor& t) { (t.ndim < 5 ? t.strides : t.shape) = huge.data(); },
      [&](DLTensor& t) { (t.ndim < 5 ? t.strides : t.shape) = negative.data(); },
  };
  std::vector<DLTensor> broken(breaks.size());
  const auto wrongs_for = [&](const ffi::AnyView& right) {
    Arguments wrongs;
    for (size_t i = 0; right.type_index() == kTVMFFIDLTensorPtr && i < breaks.size(); ++i) {
      breaks[i](broken[i] = *right.cast<DLTensor*>());
      wrongs.emplace_back(&broken[i]);
    }
    return wrongs;
  };
  // These read only their tensor's device or shape.
  ExpectEachRefused(wrongs_for, {"tvm_cudnn.choose_plans", "tvm_cudnn.require"});
  EXPECT_ERROR(ValueError, Forward("", {&a_.dl, nullptr, &out_.dl}), "a tensor is null");
  EXPECT_ERROR(TypeError, Forward("", {}), "but got 0");
}

TEST_F(PackedFunctions, TheKernelCompilerTakesOneString) {
  RegisterKernelCompiler();
  for (const Arguments& arguments :
       {Arguments{}, {7}, {nullptr}, {NullOf(kTVMFFIRawStr)}, {"source", "more"}}) {
    EXPECT_THAT(ErrorOf("tvm_callback_cuda_compile", arguments),
                StartsWith("TypeError: tvm_callback_cuda_compile"));
  }
}

// The fuzzers' seeds, among them every input that has shown a bug.
TEST(Corpus, EachInputIsReadOrRefusedAsItsNameSays) {
  for (const std::string reader : {"problem", "workload", "denylist", "store"}) {
    const std::vector<std::string> paths = FilesIn("tests/fuzz/corpus/" + reader);
    EXPECT_THAT(paths, Not(IsEmpty()));
    for (const std::string& path : paths) {
      EXPECT_EQ(Feed(reader, ReadFile(path)), path.find("/good-") != std::string::npos) << path;
    }
  }
}

TEST(Limits, AreNamedWhenPassed) {
  const std::string line = "n=1 c=1 k=1 size=1 filter=1";
  EXPECT_EQ(Problem::Parse(line + std::string(4096 - line.size(), ' ')).n, 1);
  EXPECT_ERROR(ValueError, Problem::Parse(line + std::string(4096, ' ')), "longer than 4096");
  EXPECT_ERROR(ValueError, ParseWorkload("\nname=" + std::string(1 << 20, 'a'), "w"), "w:2: ");
  EXPECT_ERROR(ValueError, PlanId::Parse(std::string(2000, '/') + "graph:1"), "longer than 1024");
  EXPECT_ERROR(ValueError, Configure({{"plan_dir", std::string(5000, 'a')}}), "at most 4096");
  EXPECT_ERROR(ValueError, Configure({{"plan_dir", std::string("a\0b", 3)}}), "no null byte");
  EXPECT_ERROR(ValueError, ParseDenyRules(std::string(1 << 20, '['), "d"), "more than 64 deep");
  EXPECT_ERROR(ValueError, ParseEntry(std::string(1 << 20, '{')), "more than 64 deep");
  EXPECT_ERROR(ValueError, ReadWorkload("/dev/zero"), "larger than 64 MiB");
  EXPECT_ERROR(ValueError, ParseDenyRules("[" + Join(Dims(10001), ",") + "]", "d"), "10000 rules");
  EXPECT_ERROR(ValueError, ParseWorkload(Join(Dims(100001), "\n"), "w"), "100000 problems");
}

}  // namespace
}  // namespace tvm_cudnn
