#include "kernels/jit/source.h"

#include <algorithm>
#include <mutex>

#include "kernels/jit/compiler_process.h"
#include "support/per_process.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

std::vector<EmbeddedFile> Files() {
  return {

#include "kernel_files.inc"
  };
}

std::string StructSource(const std::string& name, const KernelConfig& config) {
  std::string text = Concat("struct ", name, " {\n");
  for (const auto& [alias, type] : config.types) {
    text += Concat("  using ", alias, " = ", type, ";\n");
  }
  for (const auto& [constant, value] : config.constants) {
    text += Concat("  static constexpr int ", constant, " = ", value, ";\n");
  }
  return text + "};\n";
}

}  // namespace

std::string EntrySource(const std::string& entry, KernelConfig config, const Launch& launch,
                        const std::vector<std::string>& parameters) {
  config.constants.insert(launch.constants.begin(), launch.constants.end());
  config.constants.insert({{"kThreads", launch.threads}, {"kSharedBytes", launch.shared_bytes}});
  std::string text = "namespace tvm_cudnn::kernel {\n";
  std::vector<std::string> members;
  for (const KernelConfig& member : config.earlier) {
    text += StructSource(members.emplace_back(Concat(entry, "Member", members.size())), member);
  }
  members.push_back(entry + "Config");
  config.types.insert(
      {{"First", members.front()}, {"Previous", members[std::max<size_t>(members.size(), 2) - 2]}});
  text += StructSource(members.back(), config);
  std::vector<std::string> names;
  std::vector<std::string> declarations;
  for (const std::string& type : parameters) {
    names.push_back(Concat("p", names.size()));
    declarations.push_back(Concat(type == "Addresses" ? "const " : "const __grid_constant__ ", type,
                                  " ", names.back()));
  }
  return Concat(text, "extern \"C\" __global__ void __launch_bounds__(", launch.threads,
                launch.blocks_per_sm > 0 ? Concat(", ", launch.blocks_per_sm) : "", ") ", entry,
                "(", Join(declarations, ", "), ") {\n  ", launch.kernel, "<", entry,
                "Config>::Run(", Join(names, ", "), ");\n}\n}\n");
}

std::string Fingerprint(const std::string& source) {
  static const auto* const headers = [] {
    std::string all;
    for (const EmbeddedFile& file : Files()) all += file.text;
    return new std::string(Digest(all));
  }();
  return Digest(source + *headers);
}

std::string CompileKernel(const std::string& source, const Version& compute_capability,
                          bool needs_wgmma) {
  const std::string architecture =
      Concat("-arch=sm_", compute_capability[0], compute_capability[1], needs_wgmma ? "a" : "");
  const std::vector<std::string> options = {architecture, "-std=c++17", "-default-device",
                                            "-minimal"};
  struct Compiler : std::mutex {};
  const std::unique_lock own(PerProcess<Compiler>(), std::try_to_lock);
  if (!own) {
    if (auto cubin = CompileInAnotherProcess(source, Files(), options)) return *std::move(cubin);
  }
  return CompileToCubin(source, Files(), options);
}

}  // namespace tvm_cudnn
