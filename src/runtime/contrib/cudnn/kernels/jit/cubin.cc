#include "kernels/jit/cubin.h"

#include <nvrtc.h>

#include <memory>

#include "support/text.h"

namespace tvm_cudnn {
namespace {

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
};

void CheckNvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw RuntimeError(nvrtcGetErrorString(result));
}

}  // namespace

std::string CompileToCubin(const std::string& source, const std::vector<EmbeddedFile>& headers,
                           const std::vector<std::string>& options) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedFile& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  CheckNvrtc(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram> owner(program);
  std::vector<const char*> flags;
  flags.reserve(options.size());
  for (const std::string& option : options) flags.push_back(option.c_str());
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data());
  size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    CheckNvrtc(nvrtcGetProgramLogSize(program, &size));
    std::vector<char> log(size + 1);
    CheckNvrtc(nvrtcGetProgramLog(program, log.data()));
    throw RuntimeError(Concat(nvrtcGetErrorString(result), ": ", log.data()));
  }
  CheckNvrtc(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  CheckNvrtc(nvrtcGetCUBIN(program, cubin.data()));
  return cubin;
}

}  // namespace tvm_cudnn
