#include "scripted.h"

#include "backends/cudnn_backend.h"
#include "backends/reference/host_device.h"
#include "backends/reference/reference_backend.h"
#include "rewrites/staging.h"
#include "rewrites/unfuse.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn {
namespace {

class ScriptedProfiler : public HostProfiler {
 public:
  explicit ScriptedProfiler(Script& script) : script_(script) {}

  std::shared_ptr<char> Allocate(int64_t bytes) override {
    if (bytes > script_.largest_allocation) throw OutOfMemory("out of memory");
    return HostProfiler::Allocate(bytes);
  }

  std::vector<double> Time(const Work& work, int repeats) override {
    ++script_.timings;
    std::vector<double> times;
    for (int i = 0; i < repeats; ++i) {
      const double start = script_.clock_us;
      Run(work);
      times.push_back(script_.clock_us - start);
    }
    return times;
  }

  std::chrono::steady_clock::time_point Now() const override { return script_.host_clock; }

 private:
  Script& script_;
};

class ScriptedDevice : public HostDevice {
 public:
  explicit ScriptedDevice(Script& script) : script_(script) {}
  const Environment& environment() const override { return script_.environment; }
  std::unique_ptr<Profiler> OpenProfiler() override {
    return std::make_unique<ScriptedProfiler>(script_);
  }
  std::string identity() const override { return script_.identity; }
  void BeginRange(const std::string& name) override { script_.on_range(name); }
  void EndRange() override { script_.on_range(""); }

  void Execute(const std::shared_ptr<const Plan>& plan, const Operands& operands,
               Stream stream) override {
    if (plan->workspace_bytes() > script_.largest_allocation) {
      throw NoWorkspace(std::to_string(plan->workspace_bytes()) + " bytes were needed");
    }
    HostDevice::Execute(plan, operands, stream);
  }

 private:
  Script& script_;
};

class ScriptedPlan : public Plan {
 public:
  ScriptedPlan(Script& script, Engine& engine, const Problem& problem)
      : script_(script),
        engine_(engine),
        problem_(problem),
        exact_(ReferenceBackend().Build(problem, {}, {})) {}

  int64_t workspace_bytes() const override { return engine_.workspace_bytes; }
  std::string Compiled() const override { return engine_.compiled; }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    const Call call{problem_, operands, static_cast<char*>(workspace)};
    ++engine_.runs;
    script_.clock_us += engine_.time_us;
    script_.host_clock += std::chrono::microseconds(engine_.host_us);
    engine_.before_run(call);
    exact_->Run(operands, workspace, stream);
    engine_.after_run(call);
  }

 private:
  Script& script_;
  Engine& engine_;
  Problem problem_;
  std::unique_ptr<Plan> exact_;
};

class KernelsBackend : public Backend {
 public:
  std::string name() const override { return "kernels"; }
};

template <typename Base>
class ScriptedBackend : public Base {
 public:
  template <typename... Arguments>
  explicit ScriptedBackend(Script& script, Arguments... arguments)
      : Base(arguments...), script_(script) {}

  std::optional<std::string> Refusal(const Problem& /*problem*/) const override { return {}; }

  std::string version() const override {
    const auto found = script_.versions.find(name_);
    return found == script_.versions.end() ? Base::version() : found->second;
  }

  PlanId Successor(const Problem& /*problem*/, const PlanId& id) const override {
    const auto found = script_.successors.find(id.ToString());
    return found == script_.successors.end() ? id : PlanId::Parse(found->second);
  }

  std::vector<Offer> List(const Problem& problem, const Query& query) const override {
    script_.on_list(name_, query);
    std::vector<Offer> offers;
    for (const Engine& engine : script_.engines) {
      if (engine.id.backend == name_ && engine.tier == query.tier &&
          (engine.fuses || problem.epilogue.empty())) {
        offers.push_back({engine.id, engine.traits, engine.listing_failure, engine.estimate_us});
      }
    }
    return offers;
  }

  Traits Inspect(const Problem& /*problem*/, const PlanId& id) const override {
    return Find(id).traits;
  }

  std::unique_ptr<Plan> Build(const Problem& problem, const PlanId& id,
                              const std::string& compiled) const override {
    Engine& engine = Find(id);
    ++engine.builds;
    if (!compiled.empty()) engine.built_from = compiled;
    engine.on_build();
    if (!engine.fuses && !problem.epilogue.empty()) throw RuntimeError("it cannot fuse");
    return std::make_unique<ScriptedPlan>(script_, engine, problem);
  }

 private:
  Engine& Find(const PlanId& id) const {
    for (Engine& engine : script_.engines) {
      if (engine.id.backend == name_ && engine.id.engine == id.engine &&
          engine.id.knobs == id.knobs) {
        return engine;
      }
    }
    throw RuntimeError("there is no such engine");
  }

  Script& script_;
  const std::string name_ = Base::name();
};

}  // namespace

Engine& Script::Add(const std::string& id, double time_us) {
  Engine& engine = engines.emplace_back();
  engine.id = PlanId::Parse(id);
  engine.time_us = time_us;
  engine.traits.closed_source = engine.id.backend != "kernels";
  return engine;
}

Platform Script::MakePlatform() {
  using Cudnn = ScriptedBackend<CudnnBackend>;
  return {std::make_shared<ScriptedDevice>(*this),
          {std::make_shared<Cudnn>(*this, Cudnn::Api::kGraph),
           std::make_shared<Cudnn>(*this, Cudnn::Api::kClassic),
           std::make_shared<ScriptedBackend<KernelsBackend>>(*this)},
          {std::make_shared<Unfuse>()},
          std::make_shared<Staging>()};
}

Candidate ScriptedCandidate(const PlanId& id, const Problem& problem, const Traits& traits) {
  static Script script;
  static const Platform platform = script.MakePlatform();
  return {id, problem, traits, &Named(platform.backends, id.backend)};
}

}  // namespace tvm_cudnn
