#ifndef TVM_CUDNN_BENCH_INSTRUMENTS_H_
#define TVM_CUDNN_BENCH_INSTRUMENTS_H_

#include "bench/benchmark.h"

namespace tvm_cudnn::bench {

/// What libtvm_cudnn_bench.so does for the functions of benchmark.h.
struct Instruments {
  Measurement (*measure)(const Problem& problem, int ordinal,
                         const std::vector<std::string>& peers);
  double (*peak_tflops)(DType dtype, int ordinal);
  double (*peak_gbps)(int ordinal);
};

}  // namespace tvm_cudnn::bench

extern "C" const tvm_cudnn::bench::Instruments tvm_cudnn_bench_instruments;

#endif  // TVM_CUDNN_BENCH_INSTRUMENTS_H_
