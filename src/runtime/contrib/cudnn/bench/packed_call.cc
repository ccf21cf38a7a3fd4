#include "bench/packed_call.h"

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>

#include "problem/binding.h"
#include "problem/dtype.h"
#include "problem/fields.h"

namespace tvm_cudnn::bench {

PackedCall::PackedCall(const Problem& problem, DLDevice device)
    : function_(tvm::ffi::Function::GetGlobalRequired("tvm_cudnn.conv." +
                                                      std::string(Name(problem.pass)))),
      device_(device),
      outer_stream_(TVMFFIEnvGetStream(device.device_type, device.device_id)),
      roles_(RolesOf(problem)),
      prepared_(problem.prepared) {
  for (const std::string_view key : kSpecKeys) {
    spec_ +=
        std::string(key) + "=" + (key == "recurs" ? "true" : FindField(key).write(problem)) + " ";
  }
  arguments_.emplace_back(spec_.c_str());
  for (const Role role : roles_) {
    const TensorDesc tensor = Describe(problem, role);
    shapes_[role] = ToLayoutOrder(tensor.dims, problem.layout);
    strides_[role] = ToLayoutOrder(tensor.strides, problem.layout);
    tensors_[role] = {nullptr,
                      device,
                      static_cast<int>(tensor.dims.size()),
                      tvm::ffi::StringToDLDataType(std::string(Name(tensor.dtype))),
                      shapes_[role].data(),
                      strides_[role].data(),
                      0};
    arguments_.emplace_back(&tensors_[role]);
  }
}

// The thread's next call would otherwise use a stream that is gone by then.
PackedCall::~PackedCall() {
  TVMFFIEnvSetStream(device_.device_type, device_.device_id, outer_stream_, nullptr);
}

void PackedCall::Prepare(const void* filter, void* /*prepared*/, Stream stream) const {
  tensors_[Role::kW].data = const_cast<void*>(filter);
  filters_.insert_or_assign(filter, PreparedFilter(tensors_[Role::kW], stream));
}

void PackedCall::Run(const Operands& operands, void* /*workspace*/, Stream stream) const {
  for (const Role role : roles_) tensors_[role].data = operands[role];
  if (prepared_) tensors_[Role::kW].data = filters_.at(operands[Role::kW]).tensor()->data;
  TVMFFIEnvSetStream(device_.device_type, device_.device_id, stream, nullptr);
  tvm::ffi::Any result;
  function_.CallPacked(arguments_.data(), static_cast<int>(arguments_.size()), &result);
}

}  // namespace tvm_cudnn::bench
