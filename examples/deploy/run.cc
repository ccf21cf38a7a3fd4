// Prints the scores that build.py's export gives an image, using only plans that are stored.
#include <dlfcn.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>
#include <tvm_cudnn/deploy.h>
#include <tvm_cudnn/tvm_cudnn.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

namespace ffi = tvm::ffi;

constexpr int kPooledAllocator = 2;

// TVM's libraries register their functions as they load.
void LoadLibrary(const char* name) {
  if (dlopen(name, RTLD_NOW | RTLD_GLOBAL) == nullptr) throw std::runtime_error(dlerror());
}

ffi::Function Global(const char* name) { return ffi::Function::GetGlobalRequired(name); }

ffi::Function Member(const ffi::Module& module, const char* name) {
  const auto function = module->GetFunction(name);
  if (!function) throw std::runtime_error(std::string("the model has no function ") + name);
  return *function;
}

ffi::Module LoadMachine(const std::string& model, DLDevice device) {
  LoadLibrary("libtvm_runtime.so");
  if (device.device_type == kDLCUDA) {
    if (const auto reason = tvm_cudnn::WhyNoCuda()) throw std::runtime_error(*reason);
    LoadLibrary("libtvm_runtime_cuda.so");
    tvm_cudnn::RegisterKernelCompiler();
  }
  tvm_cudnn::Init();  // After TVM's libraries, which abort if a name of theirs is taken.
  const ffi::Module library = ffi::Module::LoadFromFile(std::filesystem::absolute(model).string());
  auto machine = Member(library, "vm_load_executable")().cast<ffi::Module>();
  // The CPU comes last, for shape computations.
  Member(machine, "vm_initialization")(static_cast<int>(device.device_type), device.device_id,
                                       kPooledAllocator, static_cast<int>(kDLCPU), 0,
                                       kPooledAllocator);
  return machine;
}

ffi::Tensor ReadImage(const std::string& path, DLDevice device) {
  const ffi::Shape shape = {1, 3, 32, 32};
  std::vector<char> pixels(shape.Product() * sizeof(float));
  std::ifstream file(path, std::ios::binary);
  file.read(pixels.data(), static_cast<std::streamsize>(pixels.size()));
  if (!file || file.peek() != EOF) {
    throw std::runtime_error(path + " is not an image of " + std::to_string(pixels.size()) +
                             " bytes");
  }
  auto image =
      Global("runtime.TVMTensorAllocWithScope")(shape, DLDataType{kDLFloat, 32, 1}, device, nullptr)
          .cast<ffi::Tensor>();
  Global("runtime.TVMTensorCopyFromBytes")(image, static_cast<void*>(pixels.data()), pixels.size());
  return image;
}

void Classify(const std::string& model, const std::string& plans, const std::string& image,
              DLDevice device) {
  tvm_cudnn::Configure({{"plan_dir", plans}, {"plan_store", "require"}});
  const ffi::Module machine = LoadMachine(model, device);
  const auto result = Member(machine, "main")(ReadImage(image, device)).cast<ffi::Tensor>();
  std::vector<float> scores(result.numel());
  Global("runtime.TVMTensorCopyToBytes")(result, static_cast<void*>(scores.data()),
                                         scores.size() * sizeof(float));
  for (const float score : scores) std::cout << score << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 4 || (args[3] != "cuda" && args[3] != "cpu")) {
    std::cerr << "usage: run MODEL PLANS IMAGE cuda|cpu\n";
    return 2;
  }
  Classify(args[0], args[1], args[2], {args[3] == "cuda" ? kDLCUDA : kDLCPU, 0});
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
