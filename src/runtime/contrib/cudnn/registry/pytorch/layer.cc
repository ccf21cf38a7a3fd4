#include "registry/pytorch/layer.h"

#include <algorithm>

#include "registry/dispatch.h"
#include "support/text.h"
#include "tuning/policy.h"

namespace tvm_cudnn::pytorch {
namespace {

constexpr int kMostAxes = 5;
using Shape = std::array<int64_t, kMostAxes>;

// One value may stand for every axis.
int64_t At(const Dims& values, int axis) { return values.size() == 1 ? values[0] : values[axis]; }

bool Fits(const Dims& values, int rank, int64_t least) {
  return (values.size() == 1 || values.size() == static_cast<size_t>(rank)) &&
         std::all_of(values.begin(), values.end(),
                     [&](int64_t value) { return value >= least && value <= INT32_MAX; });
}

// PyTorch's judgement, which results must follow: going outwards, each axis clears the ones before.
bool LooksChannelsLast(const DLTensor& tensor) {
  const int64_t channels = tensor.strides[1];
  int64_t reach = channels * tensor.shape[1];
  for (int axis = tensor.ndim - 1; axis >= 2; --axis) {
    if (tensor.strides[axis] < reach) return false;
    reach = tensor.strides[axis] * tensor.shape[axis];
  }
  return channels != 0 && reach != channels && tensor.strides[0] >= reach;
}

Shape StridesOf(const int64_t* shape, int axes, bool channels_last) {
  Shape strides{};
  int64_t step = 1;
  const auto next = [&](int axis) {
    strides.at(axis) = step;
    step *= shape[axis];
  };
  if (channels_last) next(1);
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (!channels_last || axis != 1) next(axis);
  }
  return strides;
}

// A warm call writes no text.
class WindowOptions : public CallOptions {
 public:
  WindowOptions(Pass pass, const Window& window, int rank, bool has_bias)
      : CallOptions(pass), rank_(rank), numbers_{window.groups, has_bias} {
    for (int axis = 0; axis < rank; ++axis) {
      numbers_.at(kStride + axis) = At(window.stride, axis);
      numbers_.at(kPadding + axis) = At(window.padding, axis);
      numbers_.at(kDilation + axis) = At(window.dilation, axis);
    }
  }

  std::string_view Fingerprint() const override {
    return {reinterpret_cast<const char*>(numbers_.data()), sizeof(numbers_)};
  }

  bool HasOwnKernels() const override { return true; }

  Problem Bind(TensorList tensors) const override {
    const auto axes = [&](int first) {
      return Join(Dims(&numbers_.at(first), &numbers_.at(first) + rank_), "x");
    };
    return BindProblem(pass(),
                       {{"groups", Concat(numbers_[kGroups])},
                        {"epilogue", numbers_[kHasBias] != 0 ? "bias" : "none"},
                        {"stride", axes(kStride)},
                        {"pad", axes(kPadding)},
                        {"dilation", axes(kDilation)}},
                       tensors);
  }

 private:
  enum {
    kGroups,
    kHasBias,
    kStride,
    kPadding = kStride + 3,
    kDilation = kPadding + 3,
    kCount = kDilation + 3
  };

  int rank_;
  std::array<int64_t, kCount> numbers_;
};

bool SameType(const DLTensor& a, const DLTensor& b) {
  return a.dtype.code == b.dtype.code && a.dtype.bits == b.dtype.bits;
}

}  // namespace

Layer::Layer(const Abi& abi, const Tensor& input, const Tensor& weight, const Window& window)
    : abi_(abi),
      tensor_(input),
      window_(window),
      input_(abi.View(input)),
      weight_(abi.View(weight)) {
  const int rank = input_ ? input_->ndim - 2 : 0;
  is_supported_ = input_ && weight_ && rank >= 1 && rank <= 3 && weight_->ndim == input_->ndim &&
                  Fits(window.stride, rank, 1) && Fits(window.padding, rank, 0) &&
                  Fits(window.dilation, rank, 1) && Fits(window.output_padding, rank, 0) &&
                  Fits({window.groups}, 1, 1) && abi.uses_cudnn(abi.context());
}

Abi::Handle Layer::Output(const Tensor* bias) const {
  if (!is_supported_) return abi_.Own(nullptr);
  Shape shape = {input_->shape[0],
                 window_.transposed ? weight_->shape[1] * window_.groups : weight_->shape[0]};
  for (int axis = 0; axis + 2 < input_->ndim; ++axis) {
    const int64_t size = input_->shape[axis + 2];
    const int64_t stride = At(window_.stride, axis);
    const int64_t overhang =
        (weight_->shape[axis + 2] - 1) * At(window_.dilation, axis) - 2 * At(window_.padding, axis);
    shape.at(axis + 2) = window_.transposed
                             ? (size - 1) * stride + overhang + At(window_.output_padding, axis) + 1
                             : (size - overhang + stride - 1) / stride;
    if (shape.at(axis + 2) < 1) return abi_.Own(nullptr);
  }
  const Pass pass = window_.transposed ? Pass::kBackwardData : Pass::kForward;
  if (bias == nullptr) return Run(pass, {input_, weight_}, shape.data());
  const std::optional<DLTensor> view = abi_.View(*bias);
  return Run(pass, {input_, weight_, view && view->ndim == 1 ? view : std::nullopt}, shape.data());
}

Abi::Handle Layer::InputGradient(const Tensor& output_gradient) const {
  if (!is_supported_) return abi_.Own(nullptr);
  return Run(window_.transposed ? Pass::kForward : Pass::kBackwardData,
             {abi_.View(output_gradient), weight_}, input_->shape);
}

Abi::Handle Layer::WeightGradient(const Tensor& output_gradient) const {
  if (!is_supported_) return abi_.Own(nullptr);
  const std::optional<DLTensor> gradient = abi_.View(output_gradient);
  return Run(Pass::kBackwardFilter,
             {window_.transposed ? input_ : gradient, window_.transposed ? gradient : input_},
             weight_->shape);
}

Abi::Handle Layer::Run(Pass pass, std::initializer_list<std::optional<DLTensor>> inputs,
                       const int64_t* shape) const {
  const DLTensor& input = *input_;
  std::array<const DLTensor*, 4> tensors{};
  size_t count = 0;
  for (const std::optional<DLTensor>& each : inputs) {
    if (!each || !SameType(*each, input)) return abi_.Own(nullptr);
    tensors.at(count++) = &*each;
  }
  const bool channels_last = input.ndim > 3 && input.dtype.bits < 64 &&
                             (LooksChannelsLast(input) || LooksChannelsLast(*weight_));
  int32_t dtype = 0;
  abi_.get_dtype(&tensor_, &dtype);
  Tensor* made = nullptr;
  const int32_t index = input.device.device_type == kDLCUDA ? input.device.device_id : -1;
  if (abi_.empty_strided(input.ndim, shape, StridesOf(shape, input.ndim, channels_last).data(),
                         dtype, abi_.device_code, index, &made) != 0) {
    return abi_.Own(nullptr);
  }
  Abi::Handle result = abi_.Own(made);
  const DLTensor output = abi_.View(*result).value();
  tensors.at(count++) = &output;

  // PyTorch's flags only ever make the settings stricter.
  const Settings& settings = Policy::Current().settings;
  SettingValues demands;
  if (!settings.deterministic && abi_.IsDeterministic()) demands["deterministic"] = "true";
  if (input.dtype.bits == 32 && !abi_.AllowsTf32()) demands["allow_tf32"] = "false";
  std::optional<ScopedSettings> stricter;
  if (!demands.empty()) stricter.emplace(demands);
  Stream stream = nullptr;
  if (abi_.get_stream != nullptr && abi_.get_stream(index, &stream) != 0) return abi_.Own(nullptr);
  try {
    const WindowOptions options(pass, window_, input.ndim - 2, inputs.size() == 3);
    if (!Dispatch(options, {tensors.data(), count}, stream)) result.reset();
  } catch (const std::invalid_argument&) {
    result.reset();
  } catch (const OutOfMemory&) {
    result.reset();  // PyTorch's allocator may hold what the plugin lacks.
  }
  return result;
}

}  // namespace tvm_cudnn::pytorch
