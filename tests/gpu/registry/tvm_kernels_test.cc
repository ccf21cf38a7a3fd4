#include "registry/cuda/tvm_kernels.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "tvm_cudnn/error.h"

// NVRTC needs no GPU, so these run everywhere.
namespace tvm_cudnn {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

// It needs what TVM's source needs: the toolkit's headers, libcu++ and INFINITY.
constexpr const char* kSource = R"(
#include <cuda/std/cstdint>
#include <cuda_fp16.h>
extern "C" __global__ void lowest(half* y) { y[cuda::std::int64_t{0}] = half(-INFINITY); }
)";

TEST(TvmKernels, OneSourceCompilesForSeveralGpuModels) {
  const std::string ampere = CompileTvmKernels(kSource, {8, 0, 0});
  const std::string hopper = CompileTvmKernels(kSource, {9, 0, 0});
  EXPECT_THAT(ampere, AllOf(StartsWith("\177ELF"), HasSubstr("lowest"), HasSubstr("sm_80")));
  EXPECT_THAT(hopper, AllOf(StartsWith("\177ELF"), HasSubstr("lowest"), HasSubstr("sm_90")));
}

TEST(TvmKernels, ASourceMayUseAllOfTheHeadersThatItIncludes) {
  const std::string source = std::string(kSource) + R"(
#include <cuda/std/type_traits>
static_assert(cuda::std::is_signed<cuda::std::intptr_t>::value && INT8_MAX == 127);)";
  EXPECT_THAT(CompileTvmKernels(source, {9, 0, 0}), HasSubstr("lowest"));
}

TEST(TvmKernels, AMissingHeaderIsNamedWithItsRemedy) {
  const auto compile = [] { CompileTvmKernels("#include <absent.h>\n", {9, 0, 0}); };
  EXPECT_THAT(compile, ThrowsMessage<RuntimeError>(
                           AllOf(HasSubstr("absent.h"), HasSubstr("Set CUDA_PATH"))));
}

TEST(TvmKernels, AnotherErrorGivesTheLogAlone) {
  const auto compile = [] { CompileTvmKernels("int x = undeclared;", {9, 0, 0}); };
  EXPECT_THAT(compile, ThrowsMessage<RuntimeError>(
                           AllOf(HasSubstr("undeclared"), Not(HasSubstr("CUDA_PATH")))));
}

TEST(TvmKernelsDeathTest, CudaPathReplacesTheUsualFolders) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto compile = [] {
    setenv("CUDA_PATH", " /no/toolkit ", 1);
    try {
      CompileTvmKernels(kSource, {9, 0, 0});
    } catch (const RuntimeError& error) {
      std::cerr << error.what();
      std::_Exit(1);
    }
  };
  EXPECT_EXIT(compile(), testing::ExitedWithCode(1), "not in \"/no/toolkit/include\"");
}

}  // namespace
}  // namespace tvm_cudnn
