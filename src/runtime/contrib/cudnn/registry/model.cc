#include "tvm_cudnn/model.h"

#include <dlfcn.h>
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/extra/module.h>

#include <mutex>

#include "problem/binding.h"
#include "registry/manifest.h"
#include "support/text.h"
#include "tvm_cudnn/deploy.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

namespace ffi = tvm::ffi;

constexpr int kPooledAllocator = 2;
constexpr uintptr_t kAlignment = 64;

// TVM's libraries register their functions as they load.
void LoadTvm(const char* name) {
  if (dlopen(name, RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    throw RuntimeError(
        Concat(dlerror(), "; install apache-tvm, or put its lib folder on LD_LIBRARY_PATH"));
  }
}

void MakeCurrent(DLDevice device) {
  if (device.device_type != kDLCUDA) return;
  ffi::Function::GetGlobalRequired("__tvm_set_device")(static_cast<int>(kDLCUDA), device.device_id);
}

ffi::Function Member(const ffi::Module& module, const char* name) {
  const auto function = module->GetFunction(name);
  if (!function) throw RuntimeError(Concat("the model has no function ", name));
  return *function;
}

ffi::Function LoadMain(const std::string& library, DLDevice device) {
  LoadTvm("libtvm_runtime.so");
  if (device.device_type == kDLCUDA) {
    EnvironmentOf(device);  // It says why there is no such GPU.
    LoadTvm("libtvm_runtime_cuda.so");
    RegisterKernelCompiler();
  }
  Init();  // After TVM's libraries, which abort if a name of theirs is taken.
  MakeCurrent(device);
  const auto machine =
      Member(ffi::Module::LoadFromFile(library), "vm_load_executable")().cast<ffi::Module>();
  // The CPU comes last, for shape computations.
  Member(machine, "vm_initialization")(static_cast<int>(device.device_type), device.device_id,
                                       kPooledAllocator, static_cast<int>(kDLCPU), 0,
                                       kPooledAllocator);
  return Member(machine, "main");
}

// TVM's machine checks the shape and the type.
void CheckMemory(const std::string& name, const ffi::Tensor& tensor, DLDevice device) {
  const auto fault = [&](const auto&... parts) {
    return ValueError(Concat("input ", Quote(name), parts...));
  };
  if (!tensor.defined()) throw fault(" is null");
  if (Name(tensor.device()) != Name(device)) {
    throw fault(" is on ", Name(tensor.device()), ", but the model on ", Name(device));
  }
  if (!tensor.IsContiguous() || tensor.byte_offset() != 0 ||
      reinterpret_cast<uintptr_t>(tensor.data_ptr()) % kAlignment != 0) {
    throw fault(" must be dense, and aligned to ", kAlignment, " bytes");
  }
}

class StreamScope {
 public:
  StreamScope(DLDevice device, void* stream) : device_(device) {
    TVMFFIEnvSetStream(device.device_type, device.device_id, stream, &outer_);
  }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope() { TVMFFIEnvSetStream(device_.device_type, device_.device_id, outer_, nullptr); }

 private:
  DLDevice device_;
  void* outer_ = nullptr;
};

// TVM's own exceptions become the plugin's.
template <typename Body>
auto InTvm(const Body& body) {
  try {
    return body();
  } catch (const ffi::Error& error) {
    if (error.kind() == "ValueError") throw ValueError(error.message());
    if (error.kind() == "TypeError") throw TypeError(error.message());
    throw RuntimeError(error.message());
  }
}

}  // namespace

struct Model::State {
  Manifest manifest;
  DLDevice device;
  SettingValues settings;
  ffi::Function main;
  std::mutex mutex;
};

Model::Model(const std::string& folder, int ordinal) : state_(std::make_shared<State>()) {
  state_->manifest = Manifest::Read(folder);
  state_->device =
      state_->manifest.device == "cpu" ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, ordinal};
  state_->settings = SettingsFor(folder);
  state_->main = InTvm([&] { return LoadMain(state_->manifest.library, state_->device); });
}

DLDevice Model::device() const { return state_->device; }

std::vector<std::string> Model::input_names() const { return state_->manifest.input_names; }

std::vector<Model::Tensor> Model::Run(const std::vector<Tensor>& inputs, void* stream) {
  const std::vector<std::string>& names = state_->manifest.input_names;
  if (inputs.size() != names.size()) {
    throw ValueError(Concat("the model takes ", Join(names, ", "), ", but ", inputs.size(),
                            " inputs were given"));
  }
  for (size_t i = 0; i < names.size(); ++i) CheckMemory(names[i], inputs[i], device());
  const std::vector<ffi::AnyView> arguments(inputs.begin(), inputs.end());
  const std::lock_guard lock(state_->mutex);
  const ScopedSettings settings(state_->settings);
  const StreamScope scope(device(), stream);
  return InTvm([&]() -> std::vector<Tensor> {
    MakeCurrent(device());
    ffi::Any result;
    state_->main.CallPacked(arguments.data(), static_cast<int>(arguments.size()), &result);
    if (const auto only = result.as<Tensor>()) return {*only};
    const auto several = result.cast<ffi::Array<Tensor>>();
    return {several.begin(), several.end()};
  });
}

std::vector<Model::Tensor> Model::RunByName(const std::map<std::string, Tensor>& inputs,
                                            void* stream) {
  std::vector<Tensor> ordered;
  for (const std::string& name : input_names()) {
    if (inputs.count(name) == 0) throw ValueError("input " + Quote(name) + " is missing");
    ordered.push_back(inputs.at(name));
  }
  if (inputs.size() > ordered.size()) {
    throw ValueError("the model takes only " + Join(input_names(), ", "));
  }
  return Run(ordered, stream);
}

}  // namespace tvm_cudnn
