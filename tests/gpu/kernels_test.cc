// Every variant of the kernels that compile at run time, on shapes that fill no tile.
#include <future>
#include <set>

#include "backends/kernels/loaded_kernel.h"
#include "backends/kernels/program.h"
#include "device/owners.h"
#include "gpu_test.h"
#include "planning/scratch.h"
#include "planning/verifier.h"
#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

struct Case {
  std::string family;
  std::string problem;
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.family << " " << test.problem; }

std::vector<Case> Cases() {
  const std::string half = " layout=NHWC dtype=float16";
  return {
      {"grouped", "n=3 c=40 k=40 groups=40 size=19x13 filter=3x3 pad=1 epilogue=bias+relu" + half},
      {"grouped",
       "n=2 c=22 k=22 groups=22 size=23x18 filter=5x3 stride=2x3 pad=1:2x0:1 flip=true layout=NHWC "
       "dtype=bfloat16 epilogue=scale+bias+silu+residual bias_dtype=float32"},
      {"grouped",
       "n=2 c=7 k=7 groups=7 size=21x17 filter=3x3 dilation=3x2 pad=4 layout=NHWC "
       "out_dtype=float16 epilogue=residual+leaky_relu in_place=true"},
      {"grouped",
       "n=1 c=76 k=76 groups=76 size=33x37 filter=31x29 pad=15x14 out_dtype=float32" + half},
      {"grouped", "n=3 c=36 k=36 groups=36 size=131 filter=17 pad=16:0 layout=NWC dtype=float16"},
      {"grouped",
       "n=2 c=12 k=12 groups=12 size=5x9x11 filter=3x2x3 stride=2x1x1 pad=1 layout=NDHWC "
       "dtype=float16 epilogue=bias"},
      {"grouped",
       "n=2 c=5 k=5 groups=5 size=17x29 filter=3x5 pad=2 stride=1x2 dtype=float16 "
       "epilogue=bias+residual+relu6"},
      {"grouped",
       "n=2 c=22 k=44 groups=22 size=13x9 filter=3x3 pad=1 epilogue=bias+residual" + half},
      {"grouped", "n=2 c=7 k=42 groups=7 size=11x15 filter=5x5 stride=2 pad=2 layout=NHWC"},
      {"grouped", "n=2 c=5 k=15 groups=5 size=17x9 filter=3x2 dtype=float16 epilogue=scale"},
      {"grouped", "n=2 c=3 k=3 groups=3 size=4x7x9 filter=3 pad=1 flip=true"},
      {"grouped", "n=2 c=44 k=44 groups=11 size=13x15 filter=3x3 pad=1 epilogue=bias+relu" + half},
      {"grouped",
       "n=2 c=24 k=24 groups=3 size=14x9 filter=3x3 stride=2 pad=1 flip=true layout=NHWC"},
      {"grouped", "n=1 c=72 k=72 groups=9 size=9x11 filter=7x7 pad=3" + half},
      {"grouped", "n=1 c=18 k=18 groups=18 size=4x9x7 filter=3x31x31 pad=1x15x15 layout=NDHWC"},
      {"grouped", "n=1 c=392 k=392 groups=392 size=7x13x15 filter=3 stride=2 pad=1 layout=NDHWC"},
      {"grouped", "n=2 c=5 k=5 groups=5 size=203 filter=4 pad=3:0 dtype=bfloat16"},
      {"grouped", "n=2 c=6 k=6 groups=6 size=9x830 filter=2x27 dilation=3x29 pad=5" + half},
      {"few_inputs", "n=3 c=3 k=72 size=61x45 filter=7x7 stride=2 pad=3 epilogue=bias+relu" + half},
      {"few_inputs",
       "n=2 c=3 k=24 size=19x37 filter=3x5 dilation=2x1 pad=0:2x3:1 flip=true layout=NHWC "
       "dtype=bfloat16 epilogue=residual+hardswish in_place=true"},
      {"few_inputs",
       "n=2 c=1 k=40 size=7x11x21 filter=3x2x3 stride=2x1x1 pad=1 layout=NDHWC dtype=float16 "
       "out_dtype=float32"},
      {"few_inputs", "n=5 c=4 k=8 size=1001 filter=10 stride=5 layout=NWC dtype=float16"},
      {"few_inputs", "n=70 c=2 k=16 size=50x70 filter=2x2 epilogue=scale(0.5)" + half},
      {"few_outputs", "n=2 c=72 k=3 size=37x45 filter=3x3 pad=1 epilogue=bias+tanh" + half},
      {"few_outputs",
       "n=3 c=32 k=2 size=29x41 filter=5x3 stride=2x1 dilation=1x2 pad=1:2x0 flip=true layout=NHWC "
       "dtype=bfloat16 epilogue=residual in_place=true"},
      {"few_outputs",
       "n=2 c=40 k=1 size=1300 filter=7 pad=3 layout=NWC dtype=float16 out_dtype=float32"},
      {"dense", "n=3 c=64 k=96 size=19x23 filter=3x3 pad=1 epilogue=bias+relu" + half},
      {"dense",
       "n=40 c=208 k=288 size=13x17 filter=2x5 dilation=2x1 pad=0:2x3:1 flip=true layout=NHWC "
       "dtype=bfloat16 epilogue=bias+residual+relu in_place=true"},
      {"dense", "n=37 c=144 k=160 size=31x45 filter=1x1 stride=2x3 out_dtype=float32" + half},
      {"dense", "n=5 c=96 k=192 size=17x21 filter=3x3 pad=1 groups=2 epilogue=bias+relu" + half},
      {"dense",
       "n=7 c=384 k=96 size=23x30 filter=3x2 stride=2x3 dilation=1x2 pad=0:1x2:0 groups=3 "
       "flip=true" +
           half},
      {"dense", "n=2 c=64 k=128 size=9x1500 filter=3x3 pad=1 groups=4 epilogue=residual" + half},
      {"dense",
       "n=3 c=48 k=64 size=9001 filter=4 pad=5 layout=NWC dtype=float16 epilogue=residual"},
  };
}

const Family& FamilyOf(const Case& test) {
  return *std::find_if(Families().begin(), Families().end(),
                       [&](const Family& family) { return family.name == test.family; });
}

class KernelCompilationTest : public testing::TestWithParam<Case> {};

TEST_P(KernelCompilationTest, CompilesForAmpereHopperAndBlackwell) {
  const Problem problem = Problem::Parse(GetParam().problem);
  const Family& family = FamilyOf(GetParam());
  const std::vector<Variant> variants = VariantsOf(family, problem);
  ASSERT_FALSE(variants.empty());
  for (const int major : {8, 9, 10}) {
    if (!family.RunsOn({major, 0, 0})) continue;
    const Program program(problem, family, variants[major % variants.size()]);
    EXPECT_THAT(program.Compile({major, 0, 0}), testing::StartsWith("\177ELF"));
  }
}

INSTANTIATE_TEST_SUITE_P(All, KernelCompilationTest, testing::ValuesIn(Cases()));

TEST(AttentionKernel, CompilesWithEachKindOfBias) {
  for (const int vector : {0, 1, 2}) {
    const std::string source = Include("attention") + Concat(R"(
      struct Chosen {
        using Input = Float16;
        using Bias = Float32;
        static constexpr bool kCausal = true;
        static constexpr int kDepth = 40, kWidth = 64, kVector = 8, kWarps = 4, kRowTiles = 1;
        static constexpr int kKeys = 64, kBiasVector = )",
                                                             vector, R"(;
      };
      __global__ void Attend(AttentionArguments arguments) { RunAttention<Chosen>(arguments); })");
    EXPECT_THAT(CompileKernel(source, {8 + vector, 0, 0}, false), testing::StartsWith("\177ELF"));
  }
}

TEST(KernelCases, ReachEveryTileOfEveryFamily) {
  for (const Family& family : Families()) {
    std::set<size_t> missed;
    for (size_t tile = 0; tile < family.tiles; ++tile) missed.insert(tile);
    for (const Case& test : Cases()) {
      if (test.family != family.name) continue;
      for (const Variant& variant : VariantsOf(family, Problem::Parse(test.problem)))
        missed.erase(variant.tile);
    }
    EXPECT_THAT(missed, testing::IsEmpty()) << family.name;
  }
}

class KernelTest : public GpuTest {
 protected:
  static Decision Force(const Problem& problem, const std::string& id) {
    const ScopedSettings forced({{"plan", id}, {"verify", "false"}, {"plan_store", "off"}});
    return PlannerFor(kGpu).Get({problem, &Policy::Current()});
  }

  static std::vector<Decision> EveryVariant(const Case& test) {
    const Problem problem = Problem::Parse(test.problem);
    std::vector<std::future<Decision>> builds;
    for (const Variant& variant : VariantsOf(FamilyOf(test), problem)) {
      const PlanId id{"kernels", test.family, variant.knobs};
      builds.push_back(std::async(std::launch::async, Force, problem, id.ToString()));
    }
    std::vector<Decision> decisions;
    decisions.reserve(builds.size());
    for (auto& build : builds) decisions.push_back(build.get());
    EXPECT_FALSE(decisions.empty());
    return decisions;
  }

  static bool CanRun(const Case& test) {
    const Version capability = EnvironmentOf(kGpu).compute_capability;
    return FamilyOf(test).RunsOn(capability);
  }

  // Guard bytes would hide a stray read from compute-sanitizer, so it also runs without them.
  static void ExpectRight(const Problem& problem, const Decision& decision) {
    const auto profiler = PlannerFor(kGpu).device().OpenProfiler();
    const Plan& plan = *decision.plan;
    EXPECT_EQ(Verify(*profiler, problem, plan, decision.traits, {3, int64_t{1} << 22}).mismatch,
              std::nullopt)
        << decision.report.chosen()->id;
    std::vector<Owner<void*, cudaFree>> exact;
    const auto allocate = [&](int64_t bytes) {
      const auto create = [&](void** made) { return cudaMalloc(made, bytes); };
      return exact.emplace_back(Make<Owner<void*, cudaFree>>("cudaMalloc", create)).get();
    };
    Operands operands;
    for (const Role role : RolesOf(problem)) {
      const TensorDesc tensor = Describe(problem, role);
      operands[role] = allocate(tensor.span().end * SizeOf(tensor.dtype));
    }
    void* workspace = allocate(plan.workspace_bytes());
    EXPECT_NO_THROW(profiler->Run([&](Stream stream) { plan.Run(operands, workspace, stream); }));
  }
};

class FamilyTest : public KernelTest, public testing::WithParamInterface<Case> {};

TEST_P(FamilyTest, EveryVariantIsRight) {
  if (!CanRun(GetParam())) GTEST_SKIP() << "this GPU cannot run the kernel";
  for (const Decision& decision : EveryVariant(GetParam())) {
    ExpectRight(Problem::Parse(GetParam().problem), decision);
  }
}

INSTANTIATE_TEST_SUITE_P(All, FamilyTest, testing::ValuesIn(Cases()));

TEST_F(KernelTest, ThePrecompiledKernelsAreRight) {
  const std::string shape = "n=3 c=5 k=7 size=11x13 filter=3x2 stride=1x2 dtype=float16 ";
  for (const auto& [rest, id] : std::vector<std::pair<std::string, std::string>>{
           {"pad=2 x_strides=1000x1x80x6 y_align=2", "kernels:direct"},
           {"epilogue=bias+residual+gelu", "unfuse/kernels:direct"},
           {"pad=1x2 epilogue=bias+residual", "unfuse/channels_last/pad_channels/kernels:direct"},
           {"layout=NHWC epilogue=scale+residual", "pad_channels/kernels:direct"},
           {"layout=NHWC", "fold_patches/kernels:direct"}}) {
    const Problem problem = Problem::Parse(shape + rest);
    ExpectRight(problem, Force(problem, id));
  }
}

TEST_F(KernelTest, AReleasedIdWhoseVariantIsGoneIsServedByTheNearest) {
  const Problem problem = Problem::Parse(Cases().front().problem);
  const Decision decision = Force(problem, "kernels:grouped:columns=3,rows=4,threads=128,vector=4");
  EXPECT_EQ(decision.report.chosen()->id, "kernels:grouped:columns=4,rows=4,threads=128,vector=4");
  ExpectRight(problem, decision);
}

TEST_F(KernelTest, ALateWriteFoolsOnlyAKernelThatDoesNotWait) {
  const Environment gpu = EnvironmentOf(kGpu);
  if (gpu.compute_capability[0] < 9) GTEST_SKIP() << "no kernel starts early on this GPU";
  const std::string source = Include("operands") + R"(
    extern "C" __global__ void Look(volatile char* bytes) {
      bytes[1] = bytes[0];
      AwaitEarlierKernels();
      bytes[2] = bytes[0];
    })";
  const LoadedKernel kernel(CompileKernel(source, gpu.compute_capability, false), "Look", 1, 0,
                            gpu);
  const auto profiler = PlannerFor(kGpu).device().OpenProfiler();
  const auto memory = profiler->Allocate(3);
  char* bytes = memory.get();
  void* parameter = &bytes;
  profiler->Fill(bytes, 3, 0x0F);
  std::set<int> early;
  for (int attempt = 0; attempt < 20; ++attempt) {
    profiler->Run([&](Stream stream) {
      profiler->WriteLate({{bytes, 1}}, stream);
      kernel.Launch(1, &parameter, stream);
    });
    std::array<uint8_t, 3> seen{};
    profiler->Read(seen.data(), bytes, 3);
    early.insert(seen[1]);
    EXPECT_EQ(seen[2], 0x0F);
  }
  EXPECT_THAT(early, testing::Contains(0xF0));
}

// A kernel starts before the one ahead of it ends, so it must wait before it reads or writes.
TEST_F(KernelTest, BackToBackCallsSeeEachOthersResults) {
  const std::string rest = " size=90x70 filter=3x3 pad=1 layout=NHWC dtype=float16 epilogue=tanh";
  for (const Case& test : std::vector<Case>{{"grouped", "n=8 c=48 k=48 groups=48" + rest},
                                            {"few_inputs", "n=20 c=8 k=8" + rest},
                                            {"few_outputs", "n=20 c=8 k=8" + rest},
                                            {"dense", "n=3 c=64 k=64" + rest}}) {
    if (!CanRun(test)) continue;
    const Problem problem = Problem::Parse(test.problem);
    const Decision decision = EveryVariant(test).at(0);
    const auto profiler = PlannerFor(kGpu).device().OpenProfiler();
    const auto chain = [&](int waits, int calls_between) {
      const Scratch scratch(*profiler, problem, 5, Alignment::kGenerous);
      Operands operands = scratch.operands();
      for (int wait = 0; wait < waits; ++wait) {
        profiler->Run([&](Stream stream) {
          for (int call = 0; call < calls_between; ++call) {
            decision.plan->Run(operands, nullptr, stream);
            std::swap(operands[Role::kX], operands[Role::kY]);
          }
        });
      }
      std::vector<char> bytes(scratch.output().bytes());
      profiler->Read(bytes.data(), operands[Role::kX], scratch.output().bytes());
      return bytes;
    };
    EXPECT_TRUE(chain(1, 15) == chain(15, 1)) << test.family;
  }
}

}  // namespace
}  // namespace tvm_cudnn
