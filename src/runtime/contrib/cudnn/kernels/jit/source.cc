#include "kernels/jit/source.h"

#include "kernels/jit/cubin.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

std::vector<EmbeddedFile> Files() {
  return {
#include "kernel_files.inc"
  };
}

}  // namespace

std::string EntrySource(const std::string& entry, KernelConfig config, const Launch& launch,
                        const std::vector<std::string>& parameters) {
  config.constants.insert(launch.constants.begin(), launch.constants.end());
  config.constants.insert({{"kThreads", launch.threads}, {"kSharedBytes", launch.shared_bytes}});
  std::string text = Concat("namespace tvm_cudnn::kernel {\nstruct ", entry, "Config {\n");
  for (const auto& [name, type] : config.types) {
    text += Concat("  using ", name, " = ", type, ";\n");
  }
  for (const auto& [name, value] : config.constants) {
    text += Concat("  static constexpr int ", name, " = ", value, ";\n");
  }
  std::vector<std::string> names;
  std::vector<std::string> declarations;
  for (const std::string& type : parameters) {
    names.push_back(Concat("p", names.size()));
    declarations.push_back(Concat(type == "Addresses" ? "const " : "const __grid_constant__ ", type,
                                  " ", names.back()));
  }
  return Concat(text, "};\nextern \"C\" __global__ void __launch_bounds__(", launch.threads,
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
  return CompileToCubin(source, Files(),
                        {architecture, "-std=c++17", "-default-device", "-minimal"});
}

}  // namespace tvm_cudnn
