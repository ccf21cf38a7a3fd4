// Measures the host time of a workload's first layer, as ever more other plans fill the cache.
#include <algorithm>
#include <cstdio>

#include "bench/benchmark.h"
#include "device/owners.h"
#include "main.h"
#include "tuning/stopwatch.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

constexpr DLDevice kGpu = {kDLCUDA, 0};
constexpr int64_t kLongest = 4000;
constexpr int kRounds = 7;

// A problem of its own for each length.
void CallWithLength(int64_t length, void* memory) {
  std::array<int64_t, 3> shape = {1, 1, length};
  std::array<int64_t, 3> filter = {1, 1, 1};
  const DLTensor x{memory, kGpu, 3, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
  DLTensor w = x;
  w.shape = filter.data();
  DLTensor y = x;
  y.byte_offset = kLongest * sizeof(float);
  Forward("", {&x, &w, &y});
}

void Run(const std::string& workload) {
  Init();
  const Problem problem = ReadWorkload(workload).front().problem;
  const auto memory = Make<Owner<void*, cudaFree>>(
      "cudaMalloc", [](void** made) { return cudaMalloc(made, 2 * kLongest * sizeof(float)); });
  // The sizes take turns, so that a drift of the clock favours none.
  std::map<int64_t, std::vector<double>> times;
  for (int round = 0; round < kRounds; ++round) {
    ReleaseMemory();
    int64_t others = 0;
    for (const int64_t wanted : {int64_t{0}, int64_t{100}, kLongest}) {
      {
        const ScopedSettings cheap({{"plan", "kernels:direct"}, {"verify", "false"}});
        while (others < wanted) CallWithLength(++others, memory.get());
      }
      CheckStatus(cudaDeviceSynchronize(), "filling the cache");
      times[others].push_back(bench::Measure(problem, kGpu, {}).host_us.value());
    }
  }
  for (const auto& [others, each] : times) {
    const auto [least, most] = std::minmax_element(each.begin(), each.end());
    std::printf("%4ld other plans: %.2f us a call (%.2f to %.2f)\n", others, Median(each), *least,
                *most);
  }
}

}  // namespace
}  // namespace tvm_cudnn

int main(int argc, char** argv) { return tvm_cudnn::BenchmarkMain(argc, argv, tvm_cudnn::Run); }
