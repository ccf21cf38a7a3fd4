#include "backends/cudnn_backend.h"

namespace tvm_cudnn {
namespace {

// Each rule needs a source or a reproducer. It holds until a version is shown to be right.
constexpr std::string_view kErrata = R"json([
  {"reason": "wrong results, as recorded in XLA's convolution algorithm denylist",
   "problem": "n=4 c=32 k=32 size=32x32 filter=5x5 stride=1 pad=2 dilation=1 groups=1 layout=NCHW dtype=float32 pass=forward",
   "compute_capability": "7.0", "cudnn": "7.6.4", "cublas": 10201,
   "backend": "classic", "algorithm": 7},
  {"reason": "wrong results, as recorded in XLA's convolution algorithm denylist",
   "problem": "n=2048 c=256 k=256 size=7x7 filter=3x3 stride=1 pad=1 dilation=1 groups=1 layout=NHWC dtype=float16 pass=backward_filter",
   "compute_capability": "7.0", "cudnn": "8.2.1", "cublas": 11402,
   "backend": "classic", "algorithm": 0},
  {"reason": "wrong results, as on n=2 c=8 k=8 size=14x14 filter=3x3 stride=2 pad=0:1",
   "problem": "pass=backward_filter", "uneven_padding": true,
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 1},
  {"reason": "wrong results, as on n=2 c=8 k=8 size=14x14 filter=3x3 stride=2 pad=0:1",
   "problem": "pass=backward_filter", "uneven_padding": true,
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 20},
  {"reason": "wrong results, as on n=2 c=16 k=16 size=7x1x1 filter=5x1x1 pad=9:20x0x0 dilation=5x1x1",
   "problem": "pass=backward_data layout=NCDHW", "uneven_padding": true,
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 76},
  {"reason": "undeclared loss of precision, as on n=1 c=256 k=256 size=14x14 filter=3x3 pad=1",
   "problem": "pass=backward_filter",
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 17},
  {"reason": "undeclared loss of precision, as on n=1 c=32 k=32 groups=32 size=112x112 filter=3x3 pad=1 layout=NHWC",
   "problem": "pass=backward_filter dtype=float16",
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 61},
  {"reason": "inexact on small integers, as on n=65600 c=2 k=2 size=3 filter=2 in_place=true",
   "problem": "pass=forward dtype=float32 epilogue=bias+residual+relu",
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 26},
  {"reason": "inexact on small integers, as with bias+residual+relu, which is the same graph",
   "problem": "pass=forward dtype=float32 epilogue=residual+bias+relu",
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 26},
  {"reason": "writes outside its output, as on n=1 c=16 k=16 size=3x3 filter=7x7 pad=0:6",
   "problem": "pass=backward_data dtype=float32", "uneven_padding": true,
   "cudnn": {"min": "9.19", "max": "9"}, "backend": "graph", "engine": 50},
  {"reason": "illegal memory access, as reported in pytorch/pytorch#190112",
   "problem": "pass=forward", "compute_capability": "12.0",
   "cudnn": {"min": "9.23"}, "cublas": {"max": "13.6.0"}, "backend": "graph", "engine": 58},
  {"reason": "illegal memory access, as reported in pytorch/pytorch#190112",
   "problem": "pass=backward_data", "compute_capability": "12.0",
   "cudnn": {"min": "9.23"}, "cublas": {"max": "13.6.0"}, "backend": "graph", "engine": 63},
  {"reason": "illegal memory access, as reported in pytorch/pytorch#190112",
   "problem": "pass=backward_filter", "compute_capability": "12.0",
   "cudnn": {"min": "9.23"}, "cublas": {"max": "13.6.0"}, "backend": "graph", "engine": 63},
  {"reason": "not deterministic though it says so, as reported in pytorch/pytorch#188318",
   "problem": "pass=forward", "deterministic": true,
   "cudnn": {"min": "9.23.1", "max": "9.23"}, "backend": "graph", "engine": 5},
  {"reason": "wrong results on large tensors, as reported in pytorch/pytorch#163539",
   "problem": "pass=forward", "min_elements": 536870912,
   "cudnn": {"min": "9.8", "max": "9.14"}, "backend": "graph", "engine": 23},
  {"reason": "wrong results, as reported in pytorch/pytorch#171747",
   "problem": "pass=backward_data", "backend": "graph", "engine": 23}
])json";

}  // namespace

const std::vector<DenyRule>& CudnnBackend::errata() const {
  static const auto* const rules =
      new std::vector<DenyRule>(ParseDenyRules(kErrata, "the built-in denylist"));
  return *rules;
}

}  // namespace tvm_cudnn
