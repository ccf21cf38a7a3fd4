#ifndef TVM_CUDNN_BENCH_PEERS_H_
#define TVM_CUDNN_BENCH_PEERS_H_

#include <string>
#include <vector>

#include "backends/graph/engines.h"
#include "bench/arena.h"
#include "device/handles.h"
#include "plan/platform.h"

namespace tvm_cudnn::bench {

/// An execution plan built from cuDNN's own configuration, with none of our planning in between.
class CudnnPlan : public Plan {
 public:
  CudnnPlan(HandlePool& handles, const Problem& problem,
            std::shared_ptr<const OperationGraph> graph, Descriptor config);

  int64_t workspace_bytes() const override;
  void Run(const Operands& operands, void* workspace, Stream stream) const override;

  /// The least that a caller of cuDNN must do, given a handle that is on its stream.
  void Execute(cudnnHandle_t handle, const Operands& operands, void* workspace) const;

 private:
  HandlePool& handles_;
  std::vector<Role> roles_;
  std::shared_ptr<const OperationGraph> graph_;
  Descriptor config_;
  Descriptor plan_;
};

struct Lineup {
  std::vector<Entrant> entrants;
  std::optional<std::string> refusal = std::nullopt;
};

/// The plans of "upstream", "cudnn" or "cublaslt". Throws RuntimeError if none can be built.
Lineup LineupOf(const std::string& peer, const Platform& platform, const Problem& problem);

}  // namespace tvm_cudnn::bench

#endif  // TVM_CUDNN_BENCH_PEERS_H_
