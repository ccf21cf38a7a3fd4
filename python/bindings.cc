// Problems, settings, reports and the store for Python. Tensors go through the packed functions.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bench/benchmark.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/epilogue.h"
#include "problem/tensor.h"
#include "registry/manifest.h"
#include "registry/planners.h"
#include "registry/pytorch/kernels.h"
#include "settings/variables.h"
#include "support/interrupt.h"
#include "support/side_by_side.h"
#include "support/text.h"
#include "tvm_cudnn/store.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

namespace py = pybind11;
using namespace py::literals;
using Unlocked = py::call_guard<py::gil_scoped_release>;

DLDevice ParseDevice(const std::string& text) {
  const std::vector<std::string> parts = Split(Lower(text), ':');
  if (parts == std::vector<std::string>{"cpu"}) return {kDLCPU, 0};
  if (parts[0] != "cuda" || parts.size() > 2) {
    throw ValueError("device must be cpu, cuda or cuda:N, not " + Quote(text));
  }
  const int64_t ordinal =
      parts.size() == 1 ? 0 : InContext("device", [&] { return ParseInteger(parts[1]); });
  return {kDLCUDA, static_cast<int32_t>(std::clamp<int64_t>(ordinal, -1, INT32_MAX))};
}

template <typename Owner, typename Items>
auto AsTuple(Items Owner::*member) {
  return [member](const Owner& owner) { return py::tuple(py::cast(owner.*member)); };
}

template <typename Owner, typename Enum>
auto AsName(Enum Owner::*member) {
  return [member](const Owner& owner) { return Name(owner.*member); };
}

void BindProblem(py::module_& m) {
  py::class_<Problem>(m, "Problem", "Everything that the choice of a plan depends on.")
      .def_static("parse", &Problem::Parse, "text"_a)
      .def_readonly("n", &Problem::n)
      .def_readonly("c", &Problem::c)
      .def_readonly("k", &Problem::k)
      .def_readonly("groups", &Problem::groups)
      .def_property_readonly("size", AsTuple(&Problem::size))
      .def_property_readonly("filter", AsTuple(&Problem::filter))
      .def_property_readonly("output_size",
                             [](const Problem& p) { return py::tuple(py::cast(p.OutputSize())); })
      .def_property_readonly("dtype", AsName(&Problem::dtype))
      .def_property_readonly("out_dtype", AsName(&Problem::out_dtype))
      .def_property_readonly("epilogue", [](const Problem& p) { return EpilogueText(p.epilogue); })
      .def_property_readonly("members",
                             [](const Problem& p) {
                               py::tuple members(MemberCount(p));
                               for (size_t i = 0; i < members.size(); ++i) {
                                 members[i] = py::cast(PartOf(p, i, 1));
                               }
                               return members;
                             })
      .def("__eq__", py::overload_cast<const Problem&, const Problem&>(&operator==),
           py::is_operator())
      .def("__hash__", [](const Problem& p) { return py::hash(py::str(p.ToString())); })
      .def("__str__", &Problem::ToString)
      .def("__repr__", [](const Problem& p) { return "Problem.parse('" + p.ToString() + "')"; });
  py::class_<Chain, Problem>(m, "Chain", "Forward convolutions that read each other's results.")
      .def_static("parse", &Chain::Parse, "text"_a)
      .def("__repr__", [](const Chain& c) { return "Chain.parse('" + c.ToString() + "')"; });

  // In the order of a call.
  m.def("call_operands", [](const Problem& p) {
    py::list operands;
    for (const Operand operand : OperandsOf(p)) {
      const TensorDesc tensor = Describe(p, operand);
      operands.append(py::make_tuple(operand.member, Name(operand.role), IsOutput(p, operand),
                                     Name(tensor.dtype),
                                     py::tuple(py::cast(ToLayoutOrder(tensor.dims, p.layout)))));
    }
    return operands;
  });

  py::class_<Layer>(m, "Layer", "A line of a workload file.")
      .def_readonly("name", &Layer::name)
      .def_readonly("count", &Layer::count)
      .def_readonly("problem", &Layer::problem);
  m.def("parse_workload", &ParseWorkload, "text"_a, "origin"_a);
  m.def("read_workload", &ReadWorkload, "path"_a);
  m.def("parse_dtype", [](const std::string& text) {
    return Name(InContext("out_dtype", [&] { return ParseDType(text); }));
  });
  m.def("epilogue_operands", [](const std::string& text) {
    std::vector<std::string_view> names;
    for (const Step& step : InContext("epilogue", [&] { return ParseEpilogue(text); })) {
      if (const auto role = OperandOf(step)) names.push_back(Name(*role));
    }
    return names;
  });
}

void BindReport(py::module_& m) {
  py::class_<Environment>(m, "Environment", "What a plan was chosen on.")
      .def_readonly("device", &Environment::device)
      .def_readonly("sm_count", &Environment::sm_count)
      .def_property_readonly("compute_capability", AsTuple(&Environment::compute_capability))
      .def_property_readonly("cuda", AsTuple(&Environment::cuda))
      .def_property_readonly("cudnn", AsTuple(&Environment::cudnn))
      .def_property_readonly("cublas", AsTuple(&Environment::cublas));
  py::class_<CandidateReport>(m, "Candidate", "A plan that was considered, and what became of it.")
      .def_readonly("id", &CandidateReport::id)
      .def_property_readonly("outcome", AsName(&CandidateReport::outcome))
      .def_readonly("time_us", &CandidateReport::time_us)
      .def_readonly("workspace_bytes", &CandidateReport::workspace_bytes)
      .def_readonly("transform", &CandidateReport::transform)
      .def_readonly("verified", &CandidateReport::verified)
      .def_readonly("reason", &CandidateReport::reason);
  py::class_<Report>(m, "Report", "How a problem got its plan.")
      .def_readonly("problem", &Report::problem)
      .def_readonly("environment", &Report::environment)
      .def_readonly("candidates", &Report::candidates)
      .def_readonly("plans_built", &Report::plans_built)
      .def_readonly("plans_timed", &Report::plans_timed)
      .def_readonly("in_store", &Report::in_store)
      .def_readonly("finished", &Report::finished)
      .def_readonly("elapsed_ms", &Report::elapsed_ms)
      .def_property_readonly("source", AsName(&Report::source))
      .def_property_readonly("plan",
                             [](const Report& r) {
                               return r.chosen() != nullptr ? std::optional(r.chosen()->id)
                                                            : std::nullopt;
                             })
      .def_property_readonly("time_us",
                             [](const Report& r) {
                               return r.chosen() != nullptr ? r.chosen()->time_us : std::nullopt;
                             })
      .def("to_json", &Report::ToJson)
      .def("__str__", &Report::ToString);
  py::class_<CheckResult>(m, "CheckResult")
      .def_readonly("report", &CheckResult::report)
      .def_readonly("compared", &CheckResult::compared)
      .def_readonly("relative_error", &CheckResult::relative_error)
      .def_readonly("mismatch", &CheckResult::mismatch);
}

void BindSettings(py::module_& m) {
  py::class_<SettingInfo>(m, "SettingInfo")
      .def_readonly("name", &SettingInfo::name)
      .def_readonly("valid_values", &SettingInfo::valid_values)
      .def_readonly("default", &SettingInfo::default_value)
      .def_readonly("help", &SettingInfo::help);
  using Scope = std::optional<ScopedSettings>;
  struct Holder {
    Scope scope;
  };
  py::class_<Holder>(m, "ScopedSettings")
      .def(py::init([](const SettingValues& changes) {
        auto holder = std::make_unique<Holder>();
        holder->scope.emplace(changes);
        return holder;
      }))
      .def("close", [](Holder& holder) { holder.scope.reset(); });
  m.def("describe_settings", &DescribeSettings);
  m.def("current_settings", &CurrentSettings);
  m.def("misspelt_variables", [] {
    py::dict names;  // A variable's name need not be UTF-8.
    for (const auto& [variable, nearest] : MisspeltVariables()) {
      names[py::bytes(variable)] = nearest;
    }
    return names;
  });
  m.def("configure", &Configure);
}

void BindStore(py::module_& m) {
  py::class_<StoredFile>(m, "StoredFile")
      .def_readonly("path", &StoredFile::path)
      .def_readonly("report", &StoredFile::report)
      .def_readonly("settings", &StoredFile::settings)
      .def_readonly("error", &StoredFile::error)
      .def_readonly("newer_format", &StoredFile::newer_format);
  m.def("list_store", &ListStore);
  m.def("merge_stores", &MergeStores);
  m.def("export_store", &ExportStore);
  m.def("clear_store", &ClearStore);
}

void BindBench(py::module_& m) {
  m.attr("CALLS_IN_GRAPH") = bench::kCallsInGraph;
  m.attr("REPLAYS") = bench::kReplays;
  py::class_<bench::Timing>(m, "Timing")
      .def_readonly("status", &bench::Timing::status)
      .def_readonly("note", &bench::Timing::note)
      .def_readonly("plan", &bench::Timing::plan)
      .def_readonly("time_us", &bench::Timing::time_us);
  py::class_<bench::Measurement>(m, "Measurement")
      .def_readonly("timings", &bench::Measurement::timings)
      .def_readonly("host_us", &bench::Measurement::host_us)
      .def_readonly("direct_host_us", &bench::Measurement::direct_host_us);
  m.def("is_composite", &IsComposite);
  m.def("check_comparable", &bench::CheckComparable);
  m.def("describe_operands", [](const Problem& p) {
    py::dict operands;
    for (const Role role : RolesOf(p)) {
      const TensorDesc tensor = Describe(p, role);
      operands[py::cast(Name(role))] = py::make_tuple(Name(tensor.dtype), SizeOf(tensor.dtype),
                                                      ToLayoutOrder(tensor.dims, p.layout));
    }
    return operands;
  });
  m.def(
      "count_sets",
      [](const Problem& p, const std::string& device) {
        return bench::CountSets(p, ParseDevice(device));
      },
      Unlocked());
  m.def(
      "measure",
      [](const Problem& p, const std::string& device, const std::vector<std::string>& peers) {
        return bench::Measure(p, ParseDevice(device), peers);
      },
      Unlocked());
  m.def(
      "peak_tflops",
      [](const std::string& dtype, const std::string& device) {
        return bench::PeakTflops(ParseDType(dtype), ParseDevice(device));
      },
      Unlocked());
  m.def(
      "peak_gbps", [](const std::string& device) { return bench::PeakGbps(ParseDevice(device)); },
      Unlocked());
}

void BindModels(py::module_& m) {
  m.def("read_manifest",
        [](const py::bytes& folder) { return Manifest::Read(std::string(folder)).text; });
  m.def("settings_for", [](const py::bytes& folder) { return SettingsFor(std::string(folder)); });
  // `call` takes a stream, and must need no tuning.
  m.def("time_call", [](const std::string& device, const py::function& call, int repeats) {
    const auto profiler = PlannerFor(ParseDevice(device)).device().OpenProfiler();
    return profiler->Time([&](Stream stream) { call(reinterpret_cast<uintptr_t>(stream)); },
                          repeats);
  });
}

void BindRuntime(py::module_& m) {
  m.def("init", &Init);
  m.def("add_library_folder", &AddLibraryFolder);
  m.def("why_no_cuda", &WhyNoCuda, Unlocked());
  m.def("route_pytorch", [](const std::string& device, bool to_plugin) {
    pytorch::Route(ParseDevice(device).device_type, to_plugin);
  });
  m.def("release_memory", &ReleaseMemory, Unlocked());
  m.def("reports", &Reports, Unlocked());
  m.def(
      "environment", [](const std::string& device) { return EnvironmentOf(ParseDevice(device)); },
      Unlocked());
  m.def(
      "explain",
      [](const Problem& p, const std::string& device) { return Explain(p, ParseDevice(device)); },
      Unlocked());
  m.def(
      "tune",
      [](const Problem& p, const std::string& device) { return Tune(p, ParseDevice(device)); },
      Unlocked());
  m.def(
      "choose_plans",
      [](const std::vector<Problem>& problems, const std::string& device, bool may_borrow) {
        ChoosePlans(problems, ParseDevice(device), may_borrow);
      },
      Unlocked());
  using Task = std::function<void(size_t)>;
  m.def(
      "side_by_side",
      [](size_t count, const Task& task, const Task& show) { SideBySide(count, task, show); },
      Unlocked());
  m.def(
      "check",
      [](const Problem& p, const std::string& device, uint64_t seed) {
        return Check(p, ParseDevice(device), seed);
      },
      Unlocked());
}

}  // namespace
}  // namespace tvm_cudnn

PYBIND11_MODULE(_core, m) {
  pybind11::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const tvm_cudnn::TypeError& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    } catch (const tvm_cudnn::Interrupted& interrupted) {
      if (!interrupted.raised_by_host) PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  });
  tvm_cudnn::BindProblem(m);
  tvm_cudnn::BindReport(m);
  tvm_cudnn::BindSettings(m);
  tvm_cudnn::BindStore(m);
  tvm_cudnn::BindBench(m);
  tvm_cudnn::BindModels(m);
  tvm_cudnn::BindRuntime(m);
}
