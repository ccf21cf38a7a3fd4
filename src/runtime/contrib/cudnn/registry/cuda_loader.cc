#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <mutex>

#include "registry/cuda_part.h"
#include "support/library_folder.h"
#include "support/text.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

namespace fs = std::filesystem;

struct Loader {
  static Loader& Get() {
    static auto* const loader = new Loader;
    return *loader;
  }

  std::mutex mutex;
  std::vector<fs::path> folders;
  const CudaPart* part = nullptr;
  std::atomic<pid_t> user{0};  // The process that started the driver.
};

// A copy that is loaded already, such as PyTorch's, is shared. Otherwise the added folders come
// before the system's. Libraries stay loaded for good.
void* LoadLibrary(const std::string& name, const std::vector<fs::path>& folders) {
  if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return library;
  for (const fs::path& folder : folders) {
    if (void* library = dlopen((folder / name).c_str(), RTLD_NOW)) return library;
  }
  return dlopen(name.c_str(), RTLD_NOW);
}

// NVRTC opens its builtins by name and has no run path, so it would not find them in pip's folder.
std::string NvrtcBuiltins(void* version_function) {
  int major = 0;
  int minor = 0;
  reinterpret_cast<int (*)(int*, int*)>(version_function)(&major, &minor);
  return Concat("libnvrtc-builtins.so.", major, ".", minor);
}

// cuDNN 9 has one file name for every CUDA, so a process cannot hold a second one.
void CheckCudnnsCuda(void* cudnn) {
  void* function = dlsym(cudnn, "cudnnGetCudartVersion");
  if (function == nullptr) return;
  const size_t major = reinterpret_cast<size_t (*)()>(function)() / 1000;
  if (major == TVM_CUDNN_CUDA_MAJOR) return;
  throw RuntimeError(Concat(
      "the cuDNN in ", FolderOf(function).string(), " is built for CUDA ", major,
      ", but tvm-cudnn needs CUDA ", TVM_CUDNN_CUDA_MAJOR, "'s; install a PyTorch built for CUDA ",
      TVM_CUDNN_CUDA_MAJOR, ", or use an environment without nvidia-cudnn-cu", major,
      "; do not install nvidia-cudnn-cu", TVM_CUDNN_CUDA_MAJOR, " beside it, which overwrites it"));
}

void LoadDependencies(const std::vector<fs::path>& folders) {
  if (LoadLibrary("libcuda.so.1", {}) == nullptr) {
    throw RuntimeError(Concat(dlerror(), "; there is no NVIDIA driver"));
  }
  std::vector<std::string> missing;
  const auto load = [&](const std::string& name, const std::vector<fs::path>& places) {
    void* library = LoadLibrary(name, places);
    if (library == nullptr) missing.emplace_back(dlerror());
    return library;
  };
  if (void* cudnn = load("libcudnn.so.9", folders)) CheckCudnnsCuda(cudnn);
  load(Concat("libcublasLt.so.", TVM_CUDNN_CUDA_MAJOR), folders);
  void* nvrtc = load(Concat("libnvrtc.so.", TVM_CUDNN_CUDA_MAJOR), folders);
  if (void* version = nvrtc == nullptr ? nullptr : dlsym(nvrtc, "nvrtcVersion")) {
    load(NvrtcBuiltins(version), {FolderOf(version)});
  }
  if (!missing.empty()) {
    throw RuntimeError(
        Concat(Join(missing, "; "), "; install NVIDIA's libraries with pip install ",
               "'tvm-cudnn[cuda]' and, unless PyTorch brings cuDNN, 'tvm-cudnn[cudnn]'; ",
               "or install cuDNN 9 and the CUDA ", TVM_CUDNN_CUDA_MAJOR, " Toolkit"));
  }
}

}  // namespace

const void* LoadBesideCore(const char* library, const char* symbol) {
  const fs::path here = FolderOf(&LoadBesideCore);
  void* handle = dlopen((here / library).c_str(), RTLD_NOW);
  void* address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address == nullptr) throw RuntimeError(dlerror());
  return address;
}

const CudaPart& LoadCudaPart() {
  if (TVM_CUDNN_CUDA_MAJOR == 0) throw RuntimeError("this build of tvm-cudnn has CUDA turned off");
  Loader& loader = Loader::Get();
  if (loader.user != 0 && loader.user != getpid()) {
    throw RuntimeError(
        "CUDA cannot be used in a process that was forked after CUDA was in use; start workers "
        "with spawn or forkserver, or fork before the first use");
  }
  const std::lock_guard lock(loader.mutex);
  if (loader.part == nullptr) {
    // Set first, so that a child forked meanwhile does not wait for a lock that it can never get.
    loader.user = getpid();
    try {
      LoadDependencies(loader.folders);
    } catch (const RuntimeError&) {
      loader.user = 0;
      throw;
    }
    loader.part =
        static_cast<const CudaPart*>(LoadBesideCore("libtvm_cudnn_cuda.so", "tvm_cudnn_cuda_part"));
  }
  loader.part->count_devices();
  return *loader.part;
}

void AddLibraryFolder(const std::string& folder) {
  Loader& loader = Loader::Get();
  const std::lock_guard lock(loader.mutex);
  loader.folders.emplace_back(folder);
}

std::optional<std::string> WhyNoCuda() {
  try {
    LoadCudaPart();
    return std::nullopt;
  } catch (const RuntimeError& error) {
    return error.what();
  }
}

}  // namespace tvm_cudnn
