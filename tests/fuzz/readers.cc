#include "readers.h"

#include <algorithm>
#include <functional>
#include <map>

#include "backends/reference/reference_backend.h"
#include "problem/binding.h"
#include "store/store_file.h"
#include "support/json.h"
#include "support/text.h"
#include "tuning/denylist.h"

namespace tvm_cudnn {
namespace {

using Use = std::function<void()>;

void UseProblem(const Problem& problem) {
  const std::string text = problem.ToString();
  if (Problem::Parse(text).ToString() != text) throw std::logic_error("it changes: " + text);
  const Placement placement(problem);
  for (const Role role : RolesOf(problem)) {
    const Span span = Describe(problem, role).span();
    if (span.end < span.begin) throw std::logic_error("its span overflows: " + text);
  }
}

Use ReadProblem(const std::string& bytes) {
  return [problem = Problem::Parse(bytes)] { UseProblem(problem); };
}

Use ReadLayers(const std::string& bytes) {
  return [layers = ParseWorkload(bytes, "input")] {
    for (const Layer& layer : layers) UseProblem(layer.problem);
  };
}

Use ReadRules(const std::string& bytes) {
  return [denylist = Denylist(ParseDenyRules(bytes, "input"))] {
    static const Problem problem =
        Problem::Parse("n=2 c=4 k=4 size=6x6 filter=3x3 epilogue=scale+bias+residual");
    const Environment gpu{"GPU", 132, {9, 0, 0}, {13, 0, 0}, {9, 19, 0}, {13, 1, 0}, 1};
    const ReferenceBackend backend;
    denylist.Reason(problem, {PlanId::Parse("graph:1:k2=4"), problem, {}, &backend}, gpu);
    denylist.MayDeny(backend, gpu);
  };
}

// No mutation would get past the checksum, so bytes that are not a whole file are given one.
Use ReadStored(const std::string& bytes) {
  const bool whole = bytes.find("checksum") != std::string::npos;
  const std::string file =
      whole ? bytes
            : Concat(R"({"format": 1, "checksum": ")", Digest(json::Compact(json::Parse(bytes))),
                     R"(", "entry": )", bytes, "}");
  return [entry = ParseEntry(file)] {
    UseProblem(entry.report.problem);
    FileNameOf(entry);
    entry.report.ToString();
    json::Parse(entry.report.ToJson());
  };
}

}  // namespace

bool Feed(const std::string& reader, const std::string& bytes) {
  static const std::map<std::string, Use (*)(const std::string&)> readers = {
      {"problem", ReadProblem},
      {"workload", ReadLayers},
      {"denylist", ReadRules},
      {"store", ReadStored}};
  Use use;
  try {
    use = readers.at(reader)(bytes);
  } catch (const std::invalid_argument& error) {
    // Python could not show a message that is not UTF-8.
    const std::string message = error.what();
    if (std::all_of(message.begin(), message.end(), [](char c) { return (c & 0x80) == 0; })) {
      return false;
    }
    throw std::logic_error("the message repeats raw bytes: " + message);
  }
  use();
  return true;
}

}  // namespace tvm_cudnn
