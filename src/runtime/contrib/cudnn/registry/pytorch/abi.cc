#include "registry/pytorch/abi.h"

#include <dlfcn.h>

#include <algorithm>

#include "support/text.h"

namespace tvm_cudnn::pytorch {
namespace {

class Symbols {
 public:
  explicit Symbols(const char* name) : library_(dlopen(name, RTLD_NOW | RTLD_NOLOAD)) {
    if (library_ == nullptr) throw RuntimeError(Concat("PyTorch's ", name, " is not loaded"));
  }

  template <typename Function>
  void Find(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(dlsym(library_, name.c_str()));
    if (function == nullptr) throw RuntimeError("this PyTorch is not supported: it lacks " + name);
  }

  int32_t Code(const std::string& name) const {
    int32_t (*function)() = nullptr;
    Find(function, "aoti_torch_" + name);
    return function();
  }

 private:
  void* library_;
};

template <typename T>
T* AsPointer(Boxed value) {
  return reinterpret_cast<T*>(value);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

Abi::Abi(DLDeviceType device) : device(device) {
  const bool cuda = device == kDLCUDA;
  const Symbols torch(cuda ? "libtorch_cuda.so" : "libtorch_cpu.so");
  device_code = torch.Code(cuda ? "device_type_cuda" : "device_type_cpu");
  dtypes = {{torch.Code("dtype_float16"), {kDLFloat, 16, 1}},
            {torch.Code("dtype_bfloat16"), {kDLBfloat, 16, 1}},
            {torch.Code("dtype_float32"), {kDLFloat, 32, 1}},
            {torch.Code("dtype_float64"), {kDLFloat, 64, 1}}};
  torch.Find(is_defined, "aoti_torch_is_defined");
  torch.Find(get_dim, "aoti_torch_get_dim");
  torch.Find(get_sizes, "aoti_torch_get_sizes");
  torch.Find(get_strides, "aoti_torch_get_strides");
  torch.Find(get_dtype, "aoti_torch_get_dtype");
  torch.Find(get_device_type, "aoti_torch_get_device_type");
  torch.Find(get_device_index, "aoti_torch_get_device_index");
  torch.Find(get_data, "torch_get_const_data_ptr");
  torch.Find(new_undefined, "aoti_torch_new_uninitialized_tensor");
  torch.Find(empty_strided, "aoti_torch_empty_strided");
  torch.Find(delete_tensor, "aoti_torch_delete_tensor_object");
  torch.Find(list_size, "torch_list_size");
  torch.Find(list_item, "torch_list_get_item");
  torch.Find(delete_list, "torch_delete_list");
  torch.Find(new_library, "aoti_torch_library_init_impl");
  torch.Find(add_kernel, "torch_library_impl");
  torch.Find(delete_library, "aoti_torch_delete_library_object");
  if (cuda) torch.Find(get_stream, "aoti_torch_get_current_cuda_stream");

  torch.Find(context, "_ZN2at13globalContextEv");
  torch.Find(uses_cudnn, "_ZNK2at7Context16userEnabledCuDNNEv");
  torch.Find(cudnn_is_deterministic, "_ZNK2at7Context18deterministicCuDNNEv");
  torch.Find(all_is_deterministic, "_ZNK2at7Context23deterministicAlgorithmsEv");
  torch.Find(float32_precision,
             "_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE");
  const std::string any_device = "_ZN2at25compositeexplicitautograd";
  torch.Find(
      convolution,
      any_device + "11convolutionERKNS_6TensorES3_RKSt8optionalIS1_EN3c108ArrayRefIlEESA_SA_bSA_l");
  torch.Find(convolution_backward,
             (cuda ? "_ZN2at4cuda" : any_device) +
                 "20convolution_backwardERKNS_6TensorES3_S3_N3c1016OptionalArrayRefIlEENS4_"
                 "8ArrayRefIlEES8_S8_bS8_lSt5arrayIbLm3EE");
}

bool Abi::AllowsTf32() const {
  constexpr int kCuda = 1;
  constexpr int kConvolution = 1;
  constexpr int kTf32 = 2;
  return float32_precision(context(), kCuda, kConvolution) == kTf32;
}

Abi::Handle Abi::TakeTensor(Boxed value) const { return Own(AsPointer<Tensor>(value)); }

std::vector<int64_t> Abi::TakeList(Boxed value) const {
  const std::unique_ptr<void, int32_t (*)(void*)> list(AsPointer<void>(value), delete_list);
  size_t size = 0;
  list_size(list.get(), &size);
  std::vector<int64_t> items(size);
  for (size_t i = 0; i < size; ++i) list_item(list.get(), i, reinterpret_cast<Boxed*>(&items[i]));
  return items;
}

std::optional<Boxed> Abi::TakeOptional(Boxed value) {
  const std::unique_ptr<Boxed> held(AsPointer<Boxed>(value));
  return held ? std::optional(*held) : std::nullopt;
}

Abi::Handle Abi::Undefined() const {
  Tensor* handle = nullptr;
  if (new_undefined(&handle) != 0) throw std::bad_alloc();
  return Own(handle);
}

// An undefined tensor holds no reference, so there is none to drop.
Abi::Handle Abi::Adopt(const Tensor& result) const {
  Handle handle = Undefined();
  *handle = result;
  return handle;
}

std::optional<DLTensor> Abi::View(const Tensor& tensor) const {
  bool defined = false;
  int32_t type = 0;
  int32_t code = 0;
  if (is_defined(&tensor, &defined) != 0 || !defined || get_device_type(&tensor, &type) != 0 ||
      type != device_code || get_dtype(&tensor, &code) != 0) {
    return std::nullopt;
  }
  const auto dtype = std::find_if(dtypes.begin(), dtypes.end(),
                                  [&](const auto& each) { return each.first == code; });
  DLTensor view{nullptr, {device, 0}};
  int64_t axes = 0;
  if (dtype == dtypes.end() || get_dim(&tensor, &axes) != 0 ||
      get_sizes(&tensor, &view.shape) != 0 || get_strides(&tensor, &view.strides) != 0 ||
      get_data(&tensor, &view.data) != 0 ||
      (device == kDLCUDA && get_device_index(&tensor, &view.device.device_id) != 0) ||
      std::count(view.shape, view.shape + axes, 0) != 0) {
    return std::nullopt;
  }
  view.ndim = static_cast<int32_t>(axes);
  view.dtype = dtype->second;
  return view;
}

}  // namespace tvm_cudnn::pytorch
