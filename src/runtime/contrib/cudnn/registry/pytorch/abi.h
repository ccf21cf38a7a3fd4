// What the plugin calls in the PyTorch that the process has loaded. It is built without PyTorch.
#ifndef TVM_CUDNN_REGISTRY_PYTORCH_ABI_H_
#define TVM_CUDNN_REGISTRY_PYTORCH_ABI_H_

#include <dlpack/dlpack.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace tvm_cudnn::pytorch {

/// A value on the stack of a boxed kernel. The kernel owns its arguments.
using Boxed = uint64_t;
using BoxedKernel = void (*)(Boxed* stack, uint64_t arguments, uint64_t results);

/// Laid out and passed as an at::Tensor, without counting references. A handle points at one.
struct Tensor {
  explicit Tensor(void* implementation) : implementation(implementation) {}
  Tensor(const Tensor& other)
      : implementation(other.implementation) {}  // NOLINT: it must not be trivial.
  Tensor& operator=(const Tensor&) = default;

  void* implementation;
};

struct Integers {
  const int64_t* data;
  size_t size;
};

/// PyTorch's stable C functions give a status, which is zero for success. They swallow exceptions,
/// and cannot read its flags, so those two jobs go through C++ functions. The names of these spell
/// out their signatures: one that changes is not found.
struct Abi {
  /// For the CPU or CUDA. Throws RuntimeError if a function is missing.
  explicit Abi(DLDeviceType device);

  static constexpr uint64_t kVersion = uint64_t{2} << 56 | uint64_t{10} << 48;

  DLDeviceType device;
  int32_t device_code = 0;
  std::vector<std::pair<int32_t, DLDataType>> dtypes;

  int32_t (*is_defined)(const Tensor*, bool*);
  int32_t (*get_dim)(const Tensor*, int64_t*);
  int32_t (*get_sizes)(const Tensor*, int64_t**);
  int32_t (*get_strides)(const Tensor*, int64_t**);
  int32_t (*get_dtype)(const Tensor*, int32_t*);
  int32_t (*get_device_type)(const Tensor*, int32_t*);
  int32_t (*get_device_index)(const Tensor*, int32_t*);
  int32_t (*get_data)(const Tensor*, void**);
  int32_t (*new_undefined)(Tensor**);
  int32_t (*empty_strided)(int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t,
                           Tensor**);
  int32_t (*delete_tensor)(Tensor*);
  int32_t (*list_size)(void*, size_t*);
  int32_t (*list_item)(void*, size_t, Boxed*);
  int32_t (*delete_list)(void*);
  int32_t (*new_library)(const char*, const char*, const char*, uint32_t, void**);
  int32_t (*add_kernel)(void*, const char*, BoxedKernel, uint64_t);
  int32_t (*delete_library)(void*);
  int32_t (*get_stream)(int32_t, void**) = nullptr;

  void* (*context)();
  bool (*uses_cudnn)(void*);
  bool (*cudnn_is_deterministic)(void*);
  bool (*all_is_deterministic)(void*);
  int (*float32_precision)(void*, int backend, int operation);
  Tensor (*convolution)(const Tensor&, const Tensor&, const std::optional<Tensor>&, Integers,
                        Integers, Integers, bool, Integers, int64_t);
  std::tuple<Tensor, Tensor, Tensor> (*convolution_backward)(const Tensor&, const Tensor&,
                                                             const Tensor&, std::optional<Integers>,
                                                             Integers, Integers, Integers, bool,
                                                             Integers, int64_t,
                                                             std::array<bool, 3>);

  bool IsDeterministic() const {
    return cudnn_is_deterministic(context()) || all_is_deterministic(context());
  }
  bool AllowsTf32() const;

  using Handle = std::unique_ptr<Tensor, int32_t (*)(Tensor*)>;

  Handle Own(Tensor* handle) const { return {handle, delete_tensor}; }
  Handle TakeTensor(Boxed value) const;
  std::vector<int64_t> TakeList(Boxed value) const;
  static std::optional<Boxed> TakeOptional(Boxed value);

  /// Takes over the reference of a C++ function's result.
  Handle Adopt(const Tensor& result) const;
  Handle Undefined() const;

  /// Nothing for a tensor that is undefined, empty, on another kind of device or of another type.
  std::optional<DLTensor> View(const Tensor& tensor) const;
};

}  // namespace tvm_cudnn::pytorch

#endif  // TVM_CUDNN_REGISTRY_PYTORCH_ABI_H_
