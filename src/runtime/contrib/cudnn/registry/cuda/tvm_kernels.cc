#include "registry/cuda/tvm_kernels.h"

#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "kernels/jit/cubin.h"
#include "support/library_folder.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

namespace fs = std::filesystem;

// TVM's source begins with these two headers of libcu++, which take most of a second to compile,
// and hardly ever uses more of them than the integers. Any other use of these stand-ins is an
// error.
constexpr const char* kIntegers = R"(#pragma once
namespace cuda::std {
using int8_t = signed char; using uint8_t = unsigned char;
using int16_t = short; using uint16_t = unsigned short;
using int32_t = int; using uint32_t = unsigned;
using int64_t = long long; using uint64_t = unsigned long long;
})";
constexpr const char* kTraits = R"(#pragma once
namespace cuda::std {
struct is_same; struct is_same_v; struct is_integral; struct is_signed; struct is_unsigned;
struct is_floating_point; struct enable_if; struct conditional;
})";

std::vector<fs::path> HeaderFolders() {
  const char* chosen = std::getenv("CUDA_PATH");
  if (chosen != nullptr && !Trim(chosen).empty()) return {fs::path(Trim(chosen)) / "include"};
  // pip's packages put only some of the headers beside NVRTC.
  return {fs::weakly_canonical(LibraryOf(&nvrtcVersion)).parent_path().parent_path() / "include",
          "/usr/local/cuda/include"};
}

std::vector<std::string> Options(const Version& capability, const std::vector<fs::path>& folders) {
  // The arithmetic is that of TVM's own callback, and TVM's source takes INFINITY from math.h.
  std::vector<std::string> options = {Concat("-arch=sm_", capability[0], capability[1]),
                                      "-default-device", "-device-int128", "-use_fast_math",
                                      "-DINFINITY=__int_as_float(0x7f800000)"};
  for (const fs::path& folder : folders) {
    options.push_back("-I" + folder.string());
    options.push_back("-I" + (folder / "cccl").string());
  }
  return options;
}

std::string Advice(const std::string& log, const std::vector<fs::path>& folders) {
  if (log.find("open source file") == std::string::npos) return "";
  return Concat("a CUDA header is not in ", Join(folders, " or "),
                ". Set CUDA_PATH to the CUDA Toolkit's folder, or install nvidia-cuda-runtime, "
                "nvidia-cuda-cccl and nvidia-cuda-crt with pip and leave it unset.\n");
}

}  // namespace

std::string CompileTvmKernels(const std::string& source, const Version& compute_capability) {
  const std::vector<fs::path> folders = HeaderFolders();
  const std::vector<std::string> options = Options(compute_capability, folders);
  try {
    return CompileToCubin(
        source, {{"cuda/std/cstdint", kIntegers}, {"cuda/std/type_traits", kTraits}}, options);
  } catch (const RuntimeError&) {  // NOLINT(bugprone-empty-catch): the real headers decide.
  }
  try {
    return CompileToCubin(source, {}, options);
  } catch (const RuntimeError& error) {
    throw RuntimeError(Advice(error.what(), folders) + error.what());
  }
}

}  // namespace tvm_cudnn
