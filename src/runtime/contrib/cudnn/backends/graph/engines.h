#ifndef TVM_CUDNN_BACKENDS_GRAPH_ENGINES_H_
#define TVM_CUDNN_BACKENDS_GRAPH_ENGINES_H_

#include <vector>

#include "backends/graph/operation_graph.h"
#include "plan/backend.h"

namespace tvm_cudnn {

/// The engine configurations that one of cuDNN's heuristics proposes, best first.
std::vector<Descriptor> ProposeConfigs(const OperationGraph& graph, cudnnBackendHeurMode_t mode,
                                       std::optional<int> most = std::nullopt);

/// A configuration as an id. Knob "k2" is cudnnBackendKnobType_t 2.
Offer OfferOf(const Descriptor& config);

Descriptor EngineOf(const OperationGraph& graph, const PlanId& id);
Descriptor ConfigOf(const Descriptor& engine, const PlanId& id);
Traits TraitsOf(const Descriptor& engine);

/// This is where an engine that compiles at run time does so.
Descriptor BuildExecutionPlan(const Descriptor& config, cudnnHandle_t handle);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_BACKENDS_GRAPH_ENGINES_H_
