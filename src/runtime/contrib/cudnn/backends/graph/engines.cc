#include "backends/graph/engines.h"

#include <algorithm>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

// More than any version has, since the loaded library may be newer than the header.
constexpr int64_t kMostNotes = 32;

template <typename Note>
bool Has(const std::vector<Note>& notes, Note note) {
  return std::find(notes.begin(), notes.end(), note) != notes.end();
}

}  // namespace

std::vector<Descriptor> ProposeConfigs(const OperationGraph& graph, cudnnBackendHeurMode_t mode,
                                       std::optional<int> most) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.descriptor())
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
      .Finalize("asking cuDNN's heuristic");
  return heuristic.GetDescriptors(
      CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
      most ? *most : heuristic.Count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR));
}

Offer OfferOf(const Descriptor& config) {
  const std::vector<Descriptor> engine =
      config.GetDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  Offer offer{{"graph", Concat(engine.at(0).GetInteger(CUDNN_ATTR_ENGINE_GLOBAL_INDEX))},
              TraitsOf(engine.at(0))};
  for (const Descriptor& choice :
       config.GetDescriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                             CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    const int type =
        choice.Get<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1).at(0);
    offer.id.knobs[Concat("k", type)] = choice.GetInteger(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  return offer;
}

Descriptor EngineOf(const OperationGraph& graph, const PlanId& id) {
  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  engine.Set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph.descriptor())
      .Set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, ParseInteger(id.engine))
      .Finalize("selecting the engine");
  return engine;
}

Descriptor ConfigOf(const Descriptor& engine, const PlanId& id) {
  std::vector<Descriptor> choices;
  for (const auto& [name, value] : id.knobs) {
    if (name.rfind('k', 0) != 0) throw RuntimeError(Quote(name) + " is not a knob such as k2");
    choices.emplace_back(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
             static_cast<int>(ParseInteger(name.substr(1))))
        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
        .Finalize("choosing a knob");
  }
  Descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  config.Set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
  if (!choices.empty()) config.Set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, choices);
  config.Finalize("configuring the engine");
  return config;
}

Traits TraitsOf(const Descriptor& engine) {
  const auto numerical = engine.Get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, kMostNotes);
  const auto behavior = engine.Get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, kMostNotes);
  const bool winograd = Has(numerical, CUDNN_NUMERICAL_NOTE_WINOGRAD);
  Traits traits;
  traits.closed_source = true;
  traits.tensor_ops = Has(numerical, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  traits.transform = winograd || Has(numerical, CUDNN_NUMERICAL_NOTE_FFT);
  // The fused Winograd engines are the ones with the smallest tile.
  traits.winograd_nonfused = winograd && !Has(numerical, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4);
  traits.nondeterministic = Has(numerical, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  traits.down_converts = Has(numerical, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  // The 13x13 tile, for 5x5 filters, leaves float32 results with three good digits.
  traits.reduced_reduction = Has(numerical, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) ||
                             Has(numerical, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
  traits.runtime_compiled = Has(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
  return traits;
}

Descriptor BuildExecutionPlan(const Descriptor& config, cudnnHandle_t handle) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
      .Finalize("building the plan");
  return plan;
}

}  // namespace tvm_cudnn
