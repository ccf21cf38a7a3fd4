#include <set>

#include "cases.h"
#include "helpers.h"
#include "kernels/families/choice.h"

namespace tvm_cudnn {
namespace {

std::set<std::string> Racing(const std::string& line, const Gpu& gpu) {
  std::set<std::string> names;
  for (const Choice& choice : ContendersFor(Problem::Parse(line), gpu, Extents::kFixed)) {
    names.insert(choice.family->name);
  }
  return names;
}

std::string Favourite(const std::string& line, const Gpu& gpu, Extents extents = Extents::kFixed) {
  const std::optional<Choice> choice = FavouriteFor(Problem::Parse(line), gpu, extents);
  return choice ? choice->family->name : "";
}

TEST(Families, EachGpuGetsThoseThatItCanRun) {
  using Names = std::set<std::string>;
  const std::string half = " n=2 size=40x40 filter=3x3 layout=NHWC dtype=float16";
  for (const Gpu& gpu : {kA100, kL4, kH100, kB200}) {
    const bool hopper = gpu.compute_capability[0] == 9;
    const std::string tiled = hopper ? "tiled" : "tiled_mma";
    EXPECT_EQ(Racing("c=96 k=96 groups=96" + half, gpu), Names{"grouped"});
    EXPECT_EQ(Racing("c=3 k=64" + half, gpu), (Names{"few_inputs", tiled}));
    EXPECT_THAT(Racing("c=64 k=64" + half, gpu), testing::Contains(hopper ? "dense" : tiled));
    EXPECT_EQ(Racing("n=1 c=18 k=40 size=9x9x9 filter=3 stride=2 pass=backward_data", gpu),
              Names{tiled});
    EXPECT_EQ(Racing("c=3 k=64 pass=backward_filter" + half, gpu), Names{"tiled_gradient"});
    EXPECT_EQ(Racing("c=256 k=256 pass=backward_filter" + half, gpu), Names{});
  }
  EXPECT_EQ(Racing("c=96 k=96 groups=96" + half, Gpu::Of({"T4", 40, {7, 5, 0}})), Names{});
}

TEST(Families, OnlyDepthwiseKernelsAreFavouritesOnAGpuThatWasNeverMeasured) {
  const std::string half = " n=32 size=56x56 filter=3x3 pad=1 layout=NHWC dtype=float16";
  for (const Gpu& gpu : {kA100, kL4, kH100, kB200}) {
    const bool hopper = gpu.compute_capability[0] == 9;
    EXPECT_EQ(Favourite("c=96 k=96 groups=96" + half, gpu), "grouped");
    EXPECT_EQ(Favourite("c=3 k=64" + half, gpu), hopper ? "few_inputs" : "");
    EXPECT_EQ(Favourite("c=24 k=40" + half, gpu), hopper ? "tiled" : "");
  }
  // One tile would do all the work.
  EXPECT_EQ(Favourite("n=1 c=2048 k=64 size=8x8 filter=7x7 pad=3 layout=NHWC dtype=float16", kH100),
            "");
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
