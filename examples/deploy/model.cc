// Runs a folder made by `tvm-cudnn compile` on a float32 input of ones, and prints its outputs.
#include <tvm/ffi/function.h>
#include <tvm_cudnn/model.h>

#include <iostream>

namespace ffi = tvm::ffi;

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: model FOLDER EXTENT...\n";
    return 2;
  }
  tvm_cudnn::Model model(argv[1]);
  std::vector<int64_t> extents;
  for (int i = 2; i < argc; ++i) extents.push_back(std::stoll(argv[i]));

  // Any DLPack tensor will do. These are functions of TVM's runtime, which the model has loaded.
  const auto global = [](const char* name) { return ffi::Function::GetGlobalRequired(name); };
  const auto input = global("runtime.TVMTensorAllocWithScope")(
                         ffi::Shape(extents), DLDataType{kDLFloat, 32, 1}, model.device(), nullptr)
                         .cast<ffi::Tensor>();
  std::vector<float> values(input.numel(), 1);
  global("runtime.TVMTensorCopyFromBytes")(input, static_cast<void*>(values.data()),
                                           values.size() * sizeof(float));

  for (const ffi::Tensor& output : model.RunByName({{model.input_names().at(0), input}})) {
    values.resize(output.numel());
    global("runtime.TVMTensorCopyToBytes")(output, static_cast<void*>(values.data()),
                                           values.size() * sizeof(float));
    for (const float value : values) std::cout << value << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
