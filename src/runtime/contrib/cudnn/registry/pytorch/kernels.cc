#include "registry/pytorch/kernels.h"

#include <mutex>

#include "registry/pytorch/layer.h"
#include "tvm_cudnn/error.h"

namespace tvm_cudnn::pytorch {
namespace {

template <DLDeviceType kDevice>
const Abi& AbiFor() {
  static const Abi* const abi = new Abi(kDevice);
  return *abi;
}

Integers Span(const Dims& values) { return {values.data(), values.size()}; }

// Only the lowest byte of a boxed flag counts.
bool IsSet(Boxed flag) { return (flag & 0xFF) != 0; }

Window TakeWindow(const Abi& abi, const Boxed* stack) {
  return {abi.TakeList(stack[0]), abi.TakeList(stack[1]), abi.TakeList(stack[2]),
          IsSet(stack[3]),        abi.TakeList(stack[4]), static_cast<int64_t>(stack[5])};
}

template <DLDeviceType kDevice>
void Convolution(Boxed* stack, uint64_t /*arguments*/, uint64_t /*results*/) {
  const Abi& abi = AbiFor<kDevice>();
  const Abi::Handle input = abi.TakeTensor(stack[0]);
  const Abi::Handle weight = abi.TakeTensor(stack[1]);
  const Abi::Handle bias = abi.TakeTensor(Abi::TakeOptional(stack[2]).value_or(0));
  const Window window = TakeWindow(abi, stack + 3);
  bool has_bias = false;
  if (bias) abi.is_defined(bias.get(), &has_bias);
  Abi::Handle output = Layer(abi, *input, *weight, window).Output(has_bias ? bias.get() : nullptr);
  if (!output) {
    output =
        abi.Adopt(abi.convolution(*input, *weight, bias ? std::optional(*bias) : std::nullopt,
                                  Span(window.stride), Span(window.padding), Span(window.dilation),
                                  window.transposed, Span(window.output_padding), window.groups));
  }
  stack[0] = reinterpret_cast<Boxed>(output.release());
}

template <DLDeviceType kDevice>
void ConvolutionBackward(Boxed* stack, uint64_t /*arguments*/, uint64_t /*results*/) {
  const Abi& abi = AbiFor<kDevice>();
  const Abi::Handle gradient = abi.TakeTensor(stack[0]);
  const Abi::Handle input = abi.TakeTensor(stack[1]);
  const Abi::Handle weight = abi.TakeTensor(stack[2]);
  std::optional<Dims> bias_shape;
  if (const std::optional<Boxed> list = Abi::TakeOptional(stack[3])) {
    bias_shape = abi.TakeList(*list);
  }
  const Window window = TakeWindow(abi, stack + 4);
  const Dims wanted = abi.TakeList(stack[10]);

  const Layer layer(abi, *input, *weight, window);
  std::array<Abi::Handle, 3> results = {
      IsSet(wanted.at(0)) ? layer.InputGradient(*gradient) : abi.Own(nullptr),
      IsSet(wanted.at(1)) ? layer.WeightGradient(*gradient) : abi.Own(nullptr), abi.Own(nullptr)};
  std::array<bool, 3> left{};
  for (size_t i = 0; i < left.size(); ++i) left.at(i) = IsSet(wanted.at(i)) && !results.at(i);
  if (left != std::array<bool, 3>{}) {
    const auto [first, second, third] = abi.convolution_backward(
        *gradient, *input, *weight, bias_shape ? std::optional(Span(*bias_shape)) : std::nullopt,
        Span(window.stride), Span(window.padding), Span(window.dilation), window.transposed,
        Span(window.output_padding), window.groups, left);
    std::array<Abi::Handle, 3> theirs = {abi.Adopt(first), abi.Adopt(second), abi.Adopt(third)};
    for (size_t i = 0; i < left.size(); ++i) {
      if (left.at(i)) results.at(i) = std::move(theirs.at(i));
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    stack[i] = reinterpret_cast<Boxed>(
        (results.at(i) ? std::move(results.at(i)) : abi.Undefined()).release());
  }
}

template <DLDeviceType kDevice>
void RouteOn(const char* dispatch_key, bool to_plugin) {
  static std::mutex mutex;
  static void* library = nullptr;
  const std::lock_guard lock(mutex);
  if (to_plugin == (library != nullptr)) return;
  const Abi& abi = AbiFor<kDevice>();
  if (to_plugin && abi.new_library("aten", dispatch_key, "tvm_cudnn", 0, &library) == 0 &&
      abi.add_kernel(library, "convolution", Convolution<kDevice>, Abi::kVersion) == 0 &&
      abi.add_kernel(library, "convolution_backward", ConvolutionBackward<kDevice>,
                     Abi::kVersion) == 0) {
    return;
  }
  if (library != nullptr) abi.delete_library(library);
  library = nullptr;
  if (to_plugin) throw RuntimeError("PyTorch refused the plugin's kernels");
}

}  // namespace

void Route(DLDeviceType device, bool to_plugin) {
  if (device == kDLCUDA) return RouteOn<kDLCUDA>("CUDA", to_plugin);
  RouteOn<kDLCPU>("CPU", to_plugin);
}

}  // namespace tvm_cudnn::pytorch
