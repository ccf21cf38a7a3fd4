// Problems for each family of kernels, on shapes that fill no tile.
#ifndef TVM_CUDNN_TESTS_CPP_KERNELS_CASES_H_
#define TVM_CUDNN_TESTS_CPP_KERNELS_CASES_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "kernels/families/family.h"

namespace tvm_cudnn {

struct Case {
  std::string family;
  std::string problem;
};

inline void PrintTo(const Case& test, std::ostream* out) {
  *out << test.family << " " << test.problem;
}

inline std::vector<Case> Cases() {
  const std::string half = " layout=NHWC dtype=float16";
  std::vector<Case> cases = {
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
      {"grouped", "n=2 c=6 k=6 groups=6 size=9x11 filter=3x3 pad=1 epilogue=bias+prelu"},
      {"grouped", "n=2 c=24 k=24 groups=24 size=9x11 filter=3x3 epilogue=bias+hardsigmoid" + half},
      {"grouped",
       "n=2 c=24 k=24 groups=24 size=19x14 filter=3x3 stride=2 pad=1 pass=backward_data "
       "epilogue=bias+residual" +
           half},
      {"grouped",
       "n=2 c=5 k=5 groups=5 size=7x11x17 filter=3x5x2 stride=2x3x2 dilation=1x1x3 pad=1x6:2x0 "
       "flip=true pass=backward_data"},
      {"grouped",
       "n=2 c=6 k=6 groups=6 size=15x23 filter=1x12 stride=2x4 pad=0x5 pass=backward_data" + half},
      {"grouped_gradient",
       "n=9 c=40 k=40 groups=40 size=29x23 filter=3x3 pad=1 pass=backward_filter" + half},
      {"grouped_gradient",
       "n=2 c=134 k=268 groups=134 size=13x19 filter=7x5 stride=2x1 dilation=1x2 pad=3:1x2 "
       "flip=true out_dtype=float32 pass=backward_filter" +
           half},
      {"grouped_gradient",
       "n=2 c=24 k=24 groups=6 size=5x9x11 filter=2x3x3 stride=2 pad=1 layout=NDHWC dtype=bfloat16 "
       "pass=backward_filter"},
      {"grouped_gradient",
       "n=5 c=3 k=3 groups=3 size=37x45 filter=5x3 pad=2x1 pass=backward_filter"},
      {"grouped_gradient",
       "n=2 c=5 k=5 groups=5 size=3003 filter=4 pad=3 dtype=bfloat16 pass=backward_filter"},
      {"tiled_gradient", "n=7 c=40 k=72 size=39x43 filter=3x3 pad=1 pass=backward_filter" + half},
      {"tiled_gradient",
       "n=2 c=3 k=20 size=37x45 filter=7x5 stride=2 pad=3x1:2 flip=true out_dtype=float32 "
       "pass=backward_filter" +
           half},
      {"tiled_gradient",
       "n=2 c=24 k=24 groups=2 size=5x9x14 filter=3x2x3 stride=2x1x1 dilation=1x2x1 pad=1 "
       "dtype=bfloat16 pass=backward_filter"},
      {"tiled_gradient",
       "n=2 c=57 k=66 groups=3 size=701 filter=5 stride=3 layout=NWC dtype=float16 "
       "pass=backward_filter"},
      {"tiled_gradient", "n=2 c=24 k=144 size=11x13 filter=1x1 pass=backward_filter" + half},
      {"few_inputs", "n=2 c=3 k=40 size=19x21 filter=3x3 epilogue=bias+elu(0.5)" + half},
      {"few_outputs", "n=2 c=16 k=3 size=19x21 filter=3x3 epilogue=bias+mish" + half},
      {"dense",
       "n=2 c=64 k=64 size=9x11 filter=3x3 epilogue=bias+prelu slope_dtype=float32" + half},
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
  const std::string back = " pass=backward_data";
  const std::string in_place = " in_place=true";
  const std::string half_back = half + back;
  for (const std::string& problem : std::vector<std::string>{
           "n=3 c=40 k=24 size=19x23 filter=3x3 pad=1 epilogue=bias+residual+relu" + half,
           "n=2 c=58 k=58 size=9x13 filter=1x1 epilogue=bias" + half,
           "n=2 c=19 k=13 size=17x70 filter=3x2 stride=2x3 dilation=1x2 pad=0:1x2:0 flip=true" +
               half,
           "n=1 c=200 k=144 size=11x13 filter=3x3 pad=1 out_dtype=float32" + half,
           "n=2 c=32 k=32 size=5x9x11 filter=3 pad=1 stride=2x1x1 layout=NDHWC dtype=bfloat16",
           "n=2 c=72 k=48 groups=3 size=14x15 filter=3x3 stride=2 pad=1 epilogue=scale" + half,
           "n=2 c=48 k=48 groups=12 size=9x12 filter=3x3 dilation=2 stride=2 pad=2" + half,
           "n=2 c=3 k=40 size=41x45 filter=11x11 stride=4 pad=2 epilogue=bias" + half,
           "n=2 c=24 k=40 size=18x40 filter=3x3 pad=1 dtype=float16 epilogue=bias+residual" +
               in_place,
           "n=2 c=20 k=3 size=3x9x69 filter=2x3x3 stride=1x1x2 pad=1 dtype=bfloat16 epilogue=bias",
           "n=2 c=64 k=96 groups=2 size=334 filter=40 pad=20:19 dtype=float16",
           "n=3 c=1 k=72 size=1001 filter=10 stride=5 dtype=float16 epilogue=bias+gelu",
           "n=2 c=3 k=24 size=29x31 filter=7x7 stride=2 pad=3 epilogue=bias+relu",
           "n=2 c=44 k=72 size=13x12 filter=3x3 pad=1 layout=NHWC epilogue=bias",
           "n=2 c=16 k=3 size=1301 filter=7 stride=1 pad=3 layout=NWC dtype=float16",
           "n=2 c=80 k=40 size=901 filter=5 stride=3 layout=NWC dtype=float16",
           "n=2 c=3 k=3 groups=3 size=21x43 filter=9x13 pad=4x6 dtype=float16 epilogue=bias",
           "n=2 c=70 k=20 size=6x10 filter=1x1",
           "n=2 c=32 k=48 size=18x22 filter=4x4 stride=2 pad=1 epilogue=bias+relu" + half_back,
           "n=2 c=6 k=16 groups=2 size=19x21 filter=3x3 stride=2 pad=1 flip=true" + half_back,
           "n=1 c=16 k=24 size=6x10x14 filter=2 stride=2 layout=NDHWC dtype=float16" + back,
           "n=2 c=12 k=40 size=512 filter=16 stride=8 pad=4 dtype=float16 epilogue=bias" + back,
           "n=2 c=10 k=3 size=13x16 filter=3x3 stride=3x1 dilation=1x2 pad=1" + back,
           "n=2 c=24 k=16 size=10x24 filter=3x4 pad=1x2:1 dtype=bfloat16" + back}) {
    cases.insert(cases.end(), {{"tiled", problem}, {"tiled_mma", problem}});
  }
  const std::string requantize = " layout=NHWC epilogue=scale+bias";
  const std::string joined = requantize + "+quantize(101)+scale(0.75)+residual+shift(-3.5)";
  for (const std::string& problem : std::vector<std::string>{
           "n=2 c=48 k=80 size=19x23 filter=3x3 pad=1 dtype=uint8" + joined,
           "n=2 c=3 k=40 size=29x31 filter=7x7 stride=2 pad=3 pad_value=-14 dtype=int8" +
               requantize,
           "n=2 c=22 k=13 size=4x9x11 filter=3 pad=1 pad_value=200 dtype=uint8 out_dtype=int32",
           "n=2 c=32 k=24 size=9x14 filter=4x4 stride=2 pad=1 dtype=int8 layout=NHWC "
           "out_dtype=float16" +
               back,
           "n=1 c=176 k=72 size=11x13 filter=3x3 pad=1 dtype=fp8 out_dtype=bfloat16" + requantize,
           "n=2 c=20 k=24 size=9x24 filter=3x2 dtype=fp8 epilogue=scale(8)+residual"}) {
    cases.insert(cases.end(), {{"tiled", problem}, {"tiled_mma", problem}});
  }
  cases.insert(
      cases.end(),
      {{"dense", "n=3 c=160 k=96 size=19x23 filter=3x3 pad=1 dtype=uint8" + joined},
       {"dense",
        "n=3 c=64 k=128 size=21x17 filter=1x1 stride=2 layout=NHWC dtype=int8 out_dtype=int32"},
       {"grouped", "n=2 c=40 k=40 groups=40 size=19x13 filter=3x3 pad=1 dtype=uint8" + requantize},
       {"grouped",
        "n=2 c=6 k=6 groups=6 size=3x9x11 filter=3x7x7 pad=1x3x3 pad_value=-100 layout=NDHWC "
        "dtype=int8 out_dtype=float32"},
       {"grouped", "n=2 c=5 k=5 groups=5 size=17x29 filter=3x5 pad=2 dtype=fp8 epilogue=bias"}});
  const std::string norm = " prologue=scale+bias+silu per_sample=true statistics=variance";
  const std::string then = " epilogue=bias+relu6 | ";
  const std::string bytes = " epilogue=scale+bias | ";
  cases.insert(
      cases.end(),
      {{"tiled",
        "n=3 c=136 k=200 size=19x23 filter=3x3 pad=1 epilogue=bias+residual" + norm + half},
       {"tiled", "n=2 c=32 k=32 size=5x9x33 filter=3 pad=1 layout=NDHWC dtype=bfloat16" + norm},
       {"tiled", "n=2 c=48 k=24 groups=2 size=17x70 filter=3x2 stride=2x3 dilation=1x2 pad=1x2" +
                     norm + half},
       {"tiled", "n=2 c=12 k=40 size=18x22 filter=4x4 stride=2 pad=1" + norm + half_back},
       {"tiled", "n=5 c=72 k=24 size=7x9 filter=1x1 prologue=scale per_sample=true" + half},
       {"tiled",
        "n=2 c=32 k=32 size=901 filter=7 dilation=3 pad=9 layout=NWC dtype=float16 "
        "prologue=leaky_relu(0.1)"},
       {"tiled_mma",
        "n=2 c=3 k=20 size=41x45 filter=3x3 layout=NHWC statistics=mean statistics_dtype=float16"},
       {"separable", "n=70 c=24 k=144 size=27x31 filter=1" + half + then +
                         "k=144 groups=144 filter=3 pad=1" + then +
                         "k=24 filter=1 epilogue=bias+residual residual=0"},
       {"separable", "n=2 c=20 k=72 size=21x18 filter=1 layout=NHWC dtype=bfloat16" + then +
                         "k=72 groups=72 filter=5x3 stride=2x1 dilation=1x2 pad=2:1x2 flip=true" +
                         then + "k=104 filter=1 out_dtype=float32"},
       {"separable", "n=2 c=8 k=40 size=33x29 filter=1" + half + then +
                         "k=40 groups=40 filter=3 stride=2 pad=1" + then + "k=16 filter=1"},
       {"separable", "n=2 c=16 k=136 size=17x15 filter=1" + half + then +
                         "k=136 groups=136 filter=5 pad=2 epilogue=bias+silu statistics=mean"},
       {"separable", "n=2 c=32 k=72 size=203 filter=1 layout=NWC dtype=float16" + then +
                         "k=72 groups=72 filter=7 pad=3"},
       {"pair", "n=3 c=40 k=160 size=33x21 filter=1 epilogue=bias+residual+gelu output=true" +
                    half + " | k=64 filter=1 epilogue=bias"},
       {"pair", "n=2 c=136 k=576 size=19x15 filter=1 layout=NHWC dtype=bfloat16" + then +
                    "k=160 filter=1 epilogue=bias+residual"},
       {"pair", "n=2 c=64 k=288 size=19x15 filter=1 layout=NHWC dtype=uint8 out_dtype=int8" +
                    bytes + "k=32 filter=1 epilogue=scale+bias"},
       {"separable", "n=2 c=24 k=72 size=13x11 filter=1 layout=NHWC dtype=uint8" + bytes +
                         "k=72 groups=72 filter=3 pad=1 pad_value=3 out_dtype=int8" + bytes +
                         "k=40 filter=1 epilogue=scale+bias"}});
  const std::string pooled = " pool=3 pool_stride=2 pool_pad=";
  cases.insert(
      cases.end(),
      {{"tiled", "n=2 c=40 k=72 size=45x51 filter=3x3 pad=1 pad_mode=reflect" + half},
       {"tiled",
        "n=2 c=24 k=24 size=23x70 filter=3x5 stride=2x3 pad=2:1x3 pad_mode=circular" + norm + half},
       {"tiled",
        "n=1 c=96 k=40 size=3x19x21 filter=3 pad=2:0x1x1 pad_mode=replicate norm=rms "
        "prologue=scale+silu layout=NDHWC dtype=bfloat16"},
       {"tiled", "n=3 c=80 k=48 groups=2 size=14x18 filter=2x2 stride=2 norm=layer" + half},
       {"tiled",
        "n=2 c=32 k=144 size=19x23 filter=3x3 pad=1 shuffle=2x3 epilogue=bias+prelu" + half},
       {"tiled_mma", "n=2 c=16 k=24 size=3x5x9 filter=1 shuffle=2 layout=NDHWC epilogue=bias"},
       {"few_inputs", "n=2 c=3 k=64 size=70x91 filter=7x7 stride=2 pad=3 epilogue=bias+relu" +
                          pooled + "1" + half},
       {"few_inputs",
        "n=2 c=4 k=136 size=2x22x37 filter=1x3x3 layout=NDHWC dtype=bfloat16 epilogue=bias" +
            pooled + "0:1"},
       {"pair", "n=2 c=96 k=384 size=19x15 filter=1 norm=layer epsilon=1e-6 prologue=scale+bias" +
                    half + then + "k=96 filter=1 epilogue=bias+residual"},
       {"tiled",
        "n=1 c=16 k=24 size=2x26x53 filter=3 stride=1x1x2 pad=1 pad_value=-119 layout=NDHWC "
        "dtype=int8 "
        "epilogue=scale+bias+quantize(131)+scale(0.0625)+rounded_silu+scale(9)+shift(-99)"},
       {"dense",
        "n=2 c=64 k=32 size=9x11 filter=1 layout=NHWC dtype=uint8 "
        "epilogue=scale+bias+quantize+scale(0.125)+hardswish+scale(7)+quantize(9)+residual"}});
  const std::string exact = " out_dtype=int32";
  cases.insert(
      cases.end(),
      {{"few_inputs", "n=2 c=3 k=72 size=61x45 filter=7x7 stride=2 pad=3 pad_value=-14 dtype=int8" +
                          requantize + pooled + "1"},
       {"few_inputs",
        "n=2 c=4 k=24 size=23x37 filter=3x3 dtype=uint8" + requantize + pooled + "0:1"},
       {"few_inputs",
        "n=2 c=1 k=40 size=5x11x21 filter=3x2x5 pad=1 pad_value=200 flip=true layout=NDHWC "
        "dtype=uint8" +
            exact},
       {"few_inputs", "n=2 c=3 k=32 size=19x37 filter=3x3 pad=1 dtype=uint8" + joined},
       {"few_outputs",
        "n=2 c=80 k=3 size=19x21 filter=3x3 pad=1 pad_value=-9 layout=NHWC dtype=int8" + exact},
       {"few_outputs",
        "n=2 c=64 k=2 size=701 filter=7 pad=3 layout=NWC dtype=uint8 epilogue=scale+bias"},
       {"grouped",
        "n=2 c=22 k=44 groups=22 size=13x29 filter=3x9 stride=1x2 dilation=1x3 pad=2 pad_value=131 "
        "flip=true layout=NHWC dtype=uint8 epilogue=bias" +
            exact},
       {"grouped",
        "n=2 c=24 k=24 groups=3 size=9x14 filter=3x5 pad=1 layout=NHWC dtype=int8" + exact},
       {"grouped",
        "n=2 c=16 k=16 groups=16 size=9x14 filter=2x3 stride=2 pad=1 flip=true layout=NHWC "
        "dtype=int8" +
            exact},
       {"grouped", "n=2 c=5 k=5 groups=5 size=11x29 filter=3x6 pad=2 flip=true dtype=int8" + exact},
       {"grouped",
        "n=2 c=6 k=6 groups=6 size=15x23 filter=3x7 stride=2x3 pad=1x2 layout=NHWC dtype=int8" +
            exact + back}});
  const std::string mean = " epilogue=bias+silu statistics=mean statistics_dtype=float16";
  cases.insert(
      cases.end(),
      {{"dense", "n=3 c=160 k=96 size=19x23 filter=3x3 pad=1 pad_value=77 dtype=uint8" + joined},
       {"dense",
        "n=2 c=128 k=192 groups=2 size=14x27 filter=3x4 stride=2x3 dilation=2x1 pad=3:1x0:2 "
        "pad_value=-121 flip=true layout=NHWC dtype=int8" +
            exact},
       {"dense",
        "n=5 c=64 k=32 size=2x3 filter=5x3 pad=3x1 pad_value=5 layout=NHWC dtype=int8" + exact},
       {"grouped", "n=3 c=200 k=200 groups=200 size=13x11 filter=3x3 pad=1" + mean + half},
       {"grouped", "n=2 c=24 k=48 groups=24 size=91x77 filter=5x5 stride=2 pad=2" + mean + half},
       {"grouped",
        "n=2 c=12 k=12 groups=3 size=3x9x10 filter=3 pad=1 layout=NDHWC statistics=variance"},
       {"grouped",
        "n=2 c=40 k=40 groups=40 size=19x22 filter=4x4 stride=2 pad=1 statistics=variance" +
            half_back}});
  return cases;
}

inline std::string CaseName(const testing::TestParamInfo<Case>& info) {
  return info.param.family + "_" + std::to_string(info.index);
}

inline const Family& FamilyOf(const Case& test) {
  return *std::find_if(Families().begin(), Families().end(),
                       [&](const Family& family) { return family.name == test.family; });
}

/// With each activation as a slice of a channels-last tensor of another width.
inline Problem WithSlices(Problem problem) {
  const Problem dense = problem;
  int64_t more = 0;
  for (const Role role : RolesOf(dense)) {
    if (role != Role::kX && role != Role::kY && role != Role::kResidual) continue;
    Dims whole = Describe(dense, role).dims;
    whole[1] = (whole[1] / 16 + ++more) * 16;
    problem.formats[role].strides = DenseStrides(whole, Layout::kChannelsLast);
  }
  if (problem.in_place) problem.formats[Role::kResidual] = problem.formats[OutputOf(problem)];
  return problem;
}

/// The variants for this size, and then those for any.
inline std::vector<Variant> BothKinds(const Family& family, const Problem& problem,
                                      const Gpu& gpu) {
  std::vector<Variant> variants = VariantsOf(family, problem, gpu);
  for (const Variant& variant : VariantsOf(family, problem, gpu, Extents::kRunTime)) {
    variants.push_back(variant);
  }
  return variants;
}

inline const Gpu kRtx5090 = Gpu::Of({"RTX 5090", 170, {12, 0, 0}});
inline const Gpu kA100 = Gpu::Of({"A100", 108, {8, 0, 0}});
inline const Gpu kL4 = Gpu::Of({"L4", 58, {8, 9, 0}});
inline const Gpu kH100 = Gpu::Of({"H100", 132, {9, 0, 0}});
inline const Gpu kB200 = Gpu::Of({"B200", 148, {10, 0, 0}});

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_CPP_KERNELS_CASES_H_
