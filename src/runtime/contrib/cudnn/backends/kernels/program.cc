#include "backends/kernels/program.h"

#include <cstring>

#include "device/cubin.h"
#include "problem/flat_epilogue.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

std::vector<EmbeddedFile> Files() {
  return {
#include "kernel_files.inc"
  };
}

std::string EpilogueType(const Problem& problem) {
  const FlatEpilogue epilogue = FlatEpilogue::Of(problem);
  std::string text = Concat("EpilogueOf<", TypeName(epilogue.out_dtype));
  for (int i = 0; i < epilogue.step_count; ++i) {
    const FlatEpilogue::FlatStep& step = epilogue.steps.at(i);
    const auto kind = static_cast<int>(step.kind);
    uint32_t bits = 0;
    const auto number = static_cast<float>(step.value);
    std::memcpy(&bits, &number, sizeof(bits));
    text += step.has_operand ? Concat(", TensorStep<", kind, ", ", static_cast<int>(step.role),
                                      ", ", TypeName(step.dtype), ">")
                             : Concat(", NumberStep<", kind, ", ", bits, "u>");
  }
  return text + ">";
}

}  // namespace

std::string_view TypeName(DType dtype) {
  if (dtype == DType::kFloat32) return "Float32";
  return dtype == DType::kFloat16 ? "Float16" : "BFloat16";
}

std::string Include(std::string_view name) {
  return Concat("#include \"backends/kernels/sources/", name, ".cuh\"\n");
}

std::string CompileKernel(const std::string& source, const Version& compute_capability,
                          bool hopper_only) {
  const std::string architecture =
      Concat("-arch=sm_", compute_capability[0], compute_capability[1], hopper_only ? "a" : "");
  return CompileToCubin(source, Files(), {architecture, "-std=c++17", "-default-device"});
}

Program::Program(const Problem& problem, const Family& family, const Variant& variant)
    : hopper_only_(family.hopper_only) {
  const Problem p = WithRankAtLeast(problem, 3);
  text_ = Concat(Include("operands"), "using Input = ", TypeName(p.dtype), ";\n",
                 "using Epilogue = ", EpilogueType(p), ";\n");
  const std::array<const char*, 3> axes = {"Depth", "Height", "Width"};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dims values = {p.size[i],   p.OutputSize()[i], p.filter[i],
                         p.stride[i], p.dilation[i],     p.pad_before[i]};
    text_ += Concat("using ", axes.at(i), " = Axis<", Join(values, ", "), ">;\n");
  }
  std::map<std::string, int64_t> constants = {
      {"kBatch", p.n},
      {"kChannels", p.c},
      {"kFilters", p.k},
      {"kGroups", p.groups},
      {"kTaps", Product(p.filter)},
      {"kFlip", p.flip},
      {"kChannelsLast", p.layout == Layout::kChannelsLast},
      {"kThreads", variant.threads},
      {"kSharedBytes", variant.shared_bytes},
  };
  constants.insert(variant.constants.begin(), variant.constants.end());
  for (const auto& [name, value] : constants) {
    text_ += Concat("constexpr int ", name, " = ", value, ";\n");
  }
  text_ += Include(family.name);
}

std::string Program::Fingerprint() const {
  std::string all = text_;
  for (const EmbeddedFile& file : Files()) all += file.text;
  return Digest(all);
}

std::string Program::Compile(const Version& compute_capability) const {
  return CompileKernel(text_, compute_capability, hopper_only_);
}

}  // namespace tvm_cudnn
