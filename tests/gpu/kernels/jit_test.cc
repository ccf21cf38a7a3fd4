// Compiling kernels and emulating them, which need no GPU, and a variant of several launches.
#include <filesystem>
#include <set>

#include "../../cpp/kernels/cases.h"
#include "backends/reference/host_device.h"
#include "emulated_plan.h"
#include "gpu_test.h"
#include "kernels/families/choice.h"
#include "kernels/jit/compiler_process.h"
#include "kernels/jit/program.h"
#include "kernels/jit/source.h"
#include "problem/chain.h"
#include "rewrites/staging.h"
#include "support/text.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

const auto kIsCubin = testing::StartsWith("\177ELF");

class KernelCompilationTest : public testing::TestWithParam<Case> {
 protected:
  /// One of them, which changes from case to case and with `turn`, unless all are asked for.
  static std::vector<Variant> Some(const std::vector<Variant>& variants, int turn) {
    EXPECT_FALSE(variants.empty());
    if (variants.empty() || std::getenv("TVM_CUDNN_TEST_EVERY_VARIANT") != nullptr) return variants;
    for (const Case& test : Cases()) turn += test.problem < GetParam().problem ? 1 : 0;
    return {variants[turn % variants.size()]};
  }
};

TEST_P(KernelCompilationTest, CompilesForAmpereHopperAndBlackwell) {
  const Problem problem = Problem::Parse(GetParam().problem);
  const Family& family = FamilyOf(GetParam());
  // A family's cases take the other GPUs in turn.
  std::vector<Gpu> gpus = {kA100, kB200, kRtx5090};
  const auto is_earlier = [](const Case& test) {
    return test.family == GetParam().family && test.problem < GetParam().problem;
  };
  const std::vector<Case> cases = Cases();
  gpus = {kH100, gpus[std::count_if(cases.begin(), cases.end(), is_earlier) % gpus.size()]};
  for (const Gpu& gpu : gpus) {
    if (!family.RunsOn(gpu.compute_capability)) continue;
    for (const Variant& variant :
         Some(BothKinds(family, problem, gpu), gpu.compute_capability[0])) {
      EXPECT_THAT(Program(problem, family, variant).Compile(gpu.compute_capability), kIsCubin);
    }
  }
}

void ExpectRightOnTheCpu(const Problem& problem, const Program& program, bool tensor_ops) {
  HostProfiler profiler;
  Traits traits;
  traits.tensor_ops = tensor_ops;
  const std::shared_ptr<const Plan> plan = Emulated(problem, program);
  EXPECT_EQ(Verify(profiler, problem, *plan, traits).mismatch, std::nullopt);
  if (!plan->TakesSlice(OutputOf(problem)) || problem.layout != Layout::kChannelsLast) return;
  HostDevice device;
  const Problem sliced = WithSlices(problem);
  EXPECT_EQ(Verify(profiler, sliced, *Staging().Wrap(sliced, plan, device), traits).mismatch,
            std::nullopt);
}

TEST_P(KernelCompilationTest, IsRightWhenEmulated) {
  Problem problem = Problem::Parse(GetParam().problem);
  for (size_t i = 0; i < MemberCount(problem); ++i) {
    MemberOf(problem, i).n = std::min<int64_t>(problem.n, 2);
  }
  const Family& family = FamilyOf(GetParam());
  for (const Variant& variant : Some(BothKinds(family, problem, kH100), 0)) {
    SCOPED_TRACE((PlanId{"kernels", family.name, variant.knobs}.ToString()));
    ExpectRightOnTheCpu(problem, {problem, family, variant}, family.instruction != Family::kFma);
  }
}

INSTANTIATE_TEST_SUITE_P(All, KernelCompilationTest, testing::ValuesIn(Cases()), CaseName);

TEST(KernelSources, AnotherProcessGivesACubinOrNothing) {
  const std::vector<EmbeddedFile> headers = {{"seven.h", "constexpr int kSeven = 7;"}};
  const std::string source = "#include \"seven.h\"\n__global__ void Set(int* x) { *x = kSeven; }";
  const auto cubin = CompileInAnotherProcess(source, headers, {"-arch=sm_90", "-std=c++17"});
  ASSERT_TRUE(cubin.has_value());
  EXPECT_THAT(cubin.value_or(""), testing::AllOf(kIsCubin, testing::HasSubstr("Set")));
  EXPECT_EQ(CompileInAnotherProcess(source, {}, {"-arch=sm_90"}), std::nullopt);
}

TEST(KernelSources, EachStandsAlone) {
  for (const char* folder : {"ptx", "loaders", "mainloops", "families"}) {
    for (const auto& entry :
         std::filesystem::directory_iterator(Concat(KERNELS_FOLDER "/", folder))) {
      if (entry.path().extension() != ".cuh") continue;
      const std::string source =
          Concat("#include \"kernels/", folder, "/", entry.path().filename().string(),
                 "\"\n__global__ void Nothing() {}");
      EXPECT_THAT(CompileKernel(source, {9, 0, 0}, true), kIsCubin) << source;
    }
  }
}

TEST(KernelSources, EverySizeOfALayerHasTheSameSourceForAnySize) {
  for (const char* layer :
       {"c=24 k=24 groups=24 filter=5x5 pad=2 layout=NHWC dtype=float16",
        "c=8 k=8 groups=8 filter=3x3", "c=32 k=24 filter=3x3 pad=1 layout=NHWC dtype=float16",
        "c=20 k=72 filter=1x1 dtype=bfloat16", "c=3 k=16 filter=3x3 stride=2 pad=1",
        "c=16 k=32 filter=4x4 stride=2 pad=1 dtype=float16 pass=backward_data"}) {
    std::set<std::string> sources;
    for (const char* size :
         {" n=1 size=17x23", " n=3 size=64x64", " n=2 size=120x333", " n=8 size=56x10"}) {
      const Problem problem = Problem::Parse(std::string(layer) + size);
      const Choice choice = FavouriteFor(problem, kH100, Extents::kRunTime).value();
      sources.insert(Program(problem, *choice.family, choice.variant).source());
    }
    EXPECT_EQ(sources.size(), 1) << layer;
  }
}

TEST(KernelSources, AttentionCompilesWithEachKindOfBias) {
  for (const int vector : {0, 1, 2}) {
    const KernelConfig config{{{"Input", "Float16"}, {"Bias", "Float32"}},
                              {{"kCausal", 1},
                               {"kDepth", 40},
                               {"kWidth", 64},
                               {"kVector", 8},
                               {"kWarps", 4},
                               {"kRowTiles", 1},
                               {"kKeys", 64},
                               {"kBiasVector", vector}}};
    const std::string source =
        "#include \"kernels/attention/attention.cuh\"\n" +
        EntrySource("Attend", config, {"Attention", {}, 128}, {"AttentionArguments"});
    EXPECT_THAT(CompileKernel(source, {8 + vector, 0, 0}), kIsCubin);
  }
}

// A pointwise convolution as a split reduction: a block for each pixel and part of the channels,
// and then one for each pixel. A thread has one filter.
constexpr const char* kSplitSource = R"(
  #include "kernels/common/axis.cuh"
  #include "kernels/epilogue/fixed.cuh"
  #include "kernels/ptx/dependent_launch.cuh"
  namespace tvm_cudnn::kernel {
  template <class Config>
  struct SumPart {
    static void Run(const Addresses& at) {
      SyncGridDependency();
      float sum = 0;
      for (int c = blockIdx.x % 2; c < Config::kChannels; c += 2) {
        float x[1], w[1];
        LoadValues(Float32(), at[Role::kX], blockIdx.x / 2 * Config::kChannels + c, x);
        LoadValues(Float32(), at[Role::kW], threadIdx.x * Config::kChannels + c, w);
        sum += x[0] * w[0];
      }
      static_cast<float*>(at.workspace)[blockIdx.x * Config::kFilters + threadIdx.x] = sum;
    }
  };
  template <class Config>
  struct AddTwo {
    static void Run(const Addresses& at) {
      SyncGridDependency();
      const int offset = blockIdx.x * Config::kFilters + threadIdx.x;
      const float* parts = static_cast<float*>(at.workspace) + blockIdx.x * Config::kFilters + offset;
      Finish<1, 1>(typename Config::Epilogue(), at, [&](auto body) { body(0, offset, threadIdx.x); },
                   [&](int, int) { return parts[0] + parts[Config::kFilters]; });
    }
  };
  }
)";

Problem SplitProblem() {
  return Problem::Parse("n=3 c=37 k=20 size=5x7 filter=1 layout=NHWC epilogue=bias+relu");
}

Program SplitProgram() {
  const Problem p = SplitProblem();
  const int64_t pixels = p.n * Product(p.size);
  return {
      p,
      {"split", Family::kFma, nullptr, 1, kSplitSource},
      {{}, {{"SumPart", {}, p.k, 2 * pixels}, {"AddTwo", {}, p.k, pixels}}, 2 * pixels * p.k * 4}};
}

TEST(KernelSources, SeveralLaunchesShareOneCubinAndAreRightWhenEmulated) {
  EXPECT_THAT(SplitProgram().Compile({9, 0, 0}),
              testing::AllOf(testing::HasSubstr("SumPart0"), testing::HasSubstr("AddTwo1")));
  ExpectRightOnTheCpu(SplitProblem(), SplitProgram(), false);
}

TEST_F(GpuTest, SeveralLaunchesShareAWorkspace) {
  const auto profiler = PlannerFor(kGpu).device().OpenProfiler();
  const std::unique_ptr<Plan> plan = SplitProgram().Load(EnvironmentOf(kGpu));
  EXPECT_EQ(Verify(*profiler, SplitProblem(), *plan, {}).mismatch, std::nullopt);
}

}  // namespace
}  // namespace tvm_cudnn
