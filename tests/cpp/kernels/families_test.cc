#include <set>

#include "cases.h"
#include "helpers.h"

namespace tvm_cudnn {
namespace {

std::set<std::string> Serving(const std::string& line, const Gpu& gpu) {
  std::set<std::string> names;
  for (const Family& family : Families()) {
    if (!VariantsOf(family, Problem::Parse(line), gpu).empty()) names.insert(family.name);
  }
  return names;
}

TEST(Families, EachGpuGetsThoseThatItCanRun) {
  using Names = std::set<std::string>;
  const std::string half = " n=2 size=40x40 filter=3x3 layout=NHWC dtype=float16";
  for (const Gpu& gpu : {kA100, kL4, kH100, kB200}) {
    EXPECT_EQ(Serving("c=96 k=96 groups=96" + half, gpu), Names{"grouped"});
    EXPECT_EQ(Serving("c=3 k=64" + half, gpu), Names{"few_inputs"});
    EXPECT_EQ(Serving("c=64 k=3" + half, gpu), Names{"few_outputs"});
    EXPECT_EQ(Serving("c=64 k=64" + half, gpu),
              gpu.compute_capability[0] == 9 ? Names{"dense"} : Names{});
    EXPECT_EQ(Serving("c=3 k=64 pass=backward_filter" + half, gpu), Names{});
  }
  EXPECT_EQ(Serving("c=96 k=96 groups=96" + half, Gpu::Of({"T4", 40, {7, 5, 0}})), Names{});
}

TEST(Families, EveryVariantKeepsToItsGpusLimits) {
  // A block's shared memory in KiB, from the CUDA programming guide.
  for (const auto& [gpu, kib] : {std::pair{kA100, 163}, {kL4, 99}, {kH100, 227}, {kB200, 227}}) {
    for (const Case& test : Cases()) {
      SCOPED_TRACE(test.problem);
      const Family& family = FamilyOf(test);
      const std::vector<Variant> variants = VariantsOf(family, Problem::Parse(test.problem), gpu);
      EXPECT_EQ(variants.empty(), !family.RunsOn(gpu.compute_capability));
      EXPECT_LE(variants.size(), 8);
      for (const Variant& variant : variants) {
        for (const Launch& launch : variant.launches) {
          EXPECT_LE(launch.shared_bytes, kib * 1024);
          EXPECT_LE(launch.threads * std::max<int64_t>(launch.blocks_per_sm, 1), 1536);
          EXPECT_LE(launch.threads, 1024);
          EXPECT_GE(launch.blocks, 1);
          EXPECT_LE(launch.maps.size(), kMostTensorMaps);
        }
      }
    }
  }
}

TEST(Families, TheCasesReachEveryTile) {
  for (const Family& family : Families()) {
    std::set<size_t> missed;
    for (size_t tile = 0; tile < family.tiles; ++tile) missed.insert(tile);
    for (const Case& test : Cases()) {
      if (test.family != family.name) continue;
      for (const Variant& variant : VariantsOf(family, Problem::Parse(test.problem), kH100)) {
        missed.erase(variant.tile);
      }
    }
    EXPECT_THAT(missed, testing::IsEmpty()) << family.name;
  }
}

TEST(Families, ADenyRuleCanNameEach) {
  for (const Family& family : Families()) {
    EXPECT_THAT(kKernelNames, testing::Contains(family.name)) << "see settings/plan_id.h";
  }
}

}  // namespace
}  // namespace tvm_cudnn
