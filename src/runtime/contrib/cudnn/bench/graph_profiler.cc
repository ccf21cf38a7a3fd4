#include "bench/graph_profiler.h"

namespace tvm_cudnn::bench {
namespace {

Graph Capture(const Work& work, cudaStream_t stream) {
  CheckStatus(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed),
              "cudaStreamBeginCapture");
  const auto end = [&](cudaGraph_t* graph) { return cudaStreamEndCapture(stream, graph); };
  try {
    work(stream);
  } catch (...) {
    Make<Graph>("capturing the plan", end);
    throw;
  }
  return Make<Graph>("capturing the plan", end);
}

}  // namespace

std::vector<double> GraphProfiler::Time(const Work& work, int repeats) {
  GraphExec replay;
  Run([&](Stream own) {
    auto* const stream = static_cast<cudaStream_t>(own);
    replay = Make<GraphExec>("cudaGraphInstantiate", cudaGraphInstantiateWithFlags,
                             Capture(work, stream).get(), 0);
    CheckStatus(cudaGraphUpload(replay.get(), stream), "cudaGraphUpload");
  });
  const auto launch = [&](Stream stream) {
    CheckStatus(cudaGraphLaunch(replay.get(), static_cast<cudaStream_t>(stream)),
                "cudaGraphLaunch");
  };
  return CudaProfiler::Time(launch, repeats);
}

}  // namespace tvm_cudnn::bench
