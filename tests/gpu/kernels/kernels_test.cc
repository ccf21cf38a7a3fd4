// Every variant of the kernels that compile at run time, on shapes that fill no tile.
#include <future>
#include <set>

#include "../../cpp/kernels/cases.h"
#include "device/owners.h"
#include "gpu_test.h"
#include "kernels/jit/loaded_kernel.h"
#include "kernels/jit/source.h"
#include "plan/scratch.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "rewrites/staging.h"
#include "verify/verifier.h"

namespace tvm_cudnn {
namespace {

class KernelTest : public GpuTest {
 protected:
  static Decision Force(const Problem& problem, const std::string& id) {
    const ScopedSettings forced({{"plan", id}, {"verify", "false"}, {"plan_store", "off"}});
    return PlannerFor(kGpu).Get({problem, &Policy::Current()});
  }

  static std::vector<Decision> EveryVariant(const Case& test) {
    const Problem problem = Problem::Parse(test.problem);
    std::vector<std::future<Decision>> builds;
    for (const Variant& variant :
         BothKinds(FamilyOf(test), problem, Gpu::Of(EnvironmentOf(kGpu)))) {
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
    operands.earlier.resize(problem.earlier.size());
    for (const Operand operand : OperandsOf(problem)) {
      const TensorDesc tensor = Describe(problem, operand);
      operands.At(operand) = allocate(tensor.span().end * SizeOf(tensor.dtype));
    }
    Link(problem, operands);
    void* workspace = allocate(plan.workspace_bytes());
    EXPECT_NO_THROW(profiler->Run([&](Stream stream) { plan.Run(operands, workspace, stream); }));
  }
};

class FamilyTest : public KernelTest, public testing::WithParamInterface<Case> {};

TEST_P(FamilyTest, EveryVariantIsRight) {
  if (!CanRun(GetParam())) GTEST_SKIP() << "this GPU cannot run the kernel";
  const Problem problem = Problem::Parse(GetParam().problem);
  const Problem sliced = WithSlices(problem);
  for (Decision& decision : EveryVariant(GetParam())) {
    EXPECT_THAT(decision.report.chosen()->id, testing::HasSubstr(GetParam().family));
    ExpectRight(problem, decision);
    if (!FamilyOf(GetParam()).takes_slices || problem.layout != Layout::kChannelsLast) continue;
    decision.plan = Staging().Wrap(sliced, decision.plan, PlannerFor(kGpu).device());
    ExpectRight(sliced, decision);
  }
}

INSTANTIATE_TEST_SUITE_P(All, FamilyTest, testing::ValuesIn(Cases()), CaseName);

TEST_F(KernelTest, ThePrecompiledKernelsAreRight) {
  const std::string shape = "n=3 c=5 k=7 size=11x13 filter=3x2 stride=1x2 dtype=float16 ";
  for (const auto& [rest, id] : std::vector<std::pair<std::string, std::string>>{
           {"pad=2 x_strides=1000x1x80x6 y_align=2", "kernels:direct"},
           {"epilogue=bias+residual+gelu", "unfuse/kernels:direct"},
           {"epilogue=bias+prelu+elu+mish+hardsigmoid", "unfuse/kernels:direct"},
           {"pad=1x2 epilogue=bias+residual", "unfuse/channels_last/pad_channels/kernels:direct"},
           {"layout=NHWC epilogue=scale+residual", "pad_channels/kernels:direct"},
           {"prologue=scale+bias+silu per_sample=true statistics=variance", "kernels:direct"},
           {"layout=NHWC prologue=bias+relu statistics=mean", "kernels:direct"},
           {"pad=2 pad_mode=reflect norm=rms pool=3 pool_stride=2 pool_pad=1", "kernels:direct"},
           {"layout=NHWC pad=1 pad_mode=circular norm=layer shuffle=7x1", "kernels:direct"},
           {"layout=NHWC", "fold_patches/kernels:direct"}}) {
    const Problem problem = Problem::Parse(shape + rest);
    ExpectRight(problem, Force(problem, id));
  }
}

TEST_F(KernelTest, ThePassesAroundALayerTakeLargePlanesAndSlices) {
  for (const char* text : {"n=3 c=24 k=72 size=131x97 layout=NHWC dtype=float16 per_sample=true",
                           "n=2 c=8 k=3 size=200x136 dtype=bfloat16 per_sample=true",
                           "n=1 c=5 k=12 size=301x57 layout=NHWC"}) {
    const ScopedSettings forced({{"plan", "kernels:direct"}, {"plan_store", "off"}});
    for (const char* more : {"statistics=variance", "norm=layer pool=2 pool_stride=2",
                             "pad=2 pad_mode=reflect shuffle=3x1"}) {
      const Problem problem =
          Problem::Parse(Concat(text, " filter=1 prologue=scale+bias+gelu ", more));
      for (const Problem& each : {problem, WithSlices(problem)}) {
        ExpectRight(each, PlannerFor(kGpu).Get({each, &Policy::Current()}));
      }
    }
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
  const std::string source = R"(
    #include "kernels/ptx/dependent_launch.cuh"
    extern "C" __global__ void Look(volatile char* bytes) {
      bytes[1] = bytes[0];
      tvm_cudnn::kernel::SyncGridDependency();
      bytes[2] = bytes[0];
    })";
  const LoadedKernel kernel(LoadedCubin(CompileKernel(source, gpu.compute_capability)), "Look", 1,
                            0, gpu);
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
                                            {"dense", "n=3 c=64 k=64" + rest},
                                            {"tiled", "n=3 c=24 k=24" + rest},
                                            {"tiled", "n=3 c=42 k=42" + rest},
                                            {"tiled_mma", "n=3 c=42 k=42" + rest}}) {
    if (!CanRun(test)) continue;
    const Problem problem = Problem::Parse(test.problem);
    const Decision decision = EveryVariant(test).at(0);
    const auto profiler = PlannerFor(kGpu).device().OpenProfiler();
    const auto chain = [&](int waits, int calls_between) {
      const Scratch scratch(*profiler, problem, 5, Alignment::kGenerous);
      const GuardedBuffer workspace(*profiler, decision.plan->workspace_bytes());
      Operands operands = scratch.operands();
      for (int wait = 0; wait < waits; ++wait) {
        profiler->Run([&](Stream stream) {
          for (int call = 0; call < calls_between; ++call) {
            decision.plan->Run(operands, workspace.data(), stream);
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
