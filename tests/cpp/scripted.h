#ifndef TVM_CUDNN_TESTS_CPP_SCRIPTED_H_
#define TVM_CUDNN_TESTS_CPP_SCRIPTED_H_

#include <atomic>
#include <functional>
#include <limits>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "tuning/catalog.h"

namespace tvm_cudnn {

/// What a plan is given when it runs.
struct Call {
  const Problem& problem;
  const Operands& operands;
  char* workspace;
};

/// An engine that computes the right answer, unless its hooks spoil it.
struct Engine {
  PlanId id;
  double time_us = 0;
  std::optional<double> estimate_us;
  int host_us = 0;
  int64_t workspace_bytes = 0;
  Traits traits;
  Tier tier = Tier::kHeuristic;
  bool fuses = true;
  std::string listing_failure;
  std::string compiled;
  std::function<void()> on_build = [] {};
  std::function<void(const Call&)> before_run = [](const Call&) {};
  std::function<void(const Call&)> after_run = [](const Call&) {};

  std::atomic<int> builds{0};
  std::string built_from;  // What the last build was given as compiled.
  int runs = 0;
};

/// A GPU in host memory, whose clock advances by the scripted time of each engine that runs.
struct Script {
  Engine& Add(const std::string& id, double time_us);

  /// The backends graph, classic and kernels, in that order, with the real rewrites.
  Platform MakePlatform();

  Environment environment{"Scripted GPU", 132, {9, 0, 0}, {13, 0, 0}, {9, 19, 0}, {13, 1, 0}, 1};
  std::list<Engine> engines;
  std::map<std::string, std::string> versions;    // Of the backends that have changed.
  std::map<std::string, std::string> successors;  // By id.
  std::string identity;
  int64_t largest_allocation = std::numeric_limits<int64_t>::max();
  std::function<void(const std::string& backend, const Query&)> on_list = [](auto&, auto&) {};

  double clock_us = 0;
  std::chrono::steady_clock::time_point host_clock;
  int timings = 0;
  std::function<void(const std::string& name)> on_range = [](auto&) {};  // "" ends one.
};

/// A candidate of the scripted backend that its id names.
Candidate ScriptedCandidate(const PlanId& id, const Problem& problem, const Traits& traits = {});

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TESTS_CPP_SCRIPTED_H_
