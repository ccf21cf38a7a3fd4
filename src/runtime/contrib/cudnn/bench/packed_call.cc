#include "bench/packed_call.h"

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>

#include "problem/binding.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/fields.h"
#include "support/text.h"

namespace tvm_cudnn::bench {

PackedCall::PackedCall(const Problem& problem, DLDevice device)
    : function_(tvm::ffi::Function::GetGlobalRequired(Concat(
          problem.earlier.empty() ? "tvm_cudnn.conv." : "tvm_cudnn.chain.", Name(problem.pass)))),
      device_(device),
      outer_stream_(TVMFFIEnvGetStream(device.device_type, device.device_id)) {
  for (const std::string_view key : kSpecKeys) {
    spec_ += Concat(key, "=", key == "recurs" ? "true" : FindField(key).write(problem), " ");
  }
  if (!problem.earlier.empty()) spec_ = problem.ToString();
  arguments_.emplace_back(spec_.c_str());
  for (const Operand operand : OperandsOf(problem)) {
    const TensorDesc tensor = Describe(problem, operand);
    Argument& argument = tensors_.emplace_back(
        Argument{operand, ToLayoutOrder(tensor.dims, problem.layout),
                 ToLayoutOrder(tensor.strides, problem.layout),
                 operand.role == Role::kW && MemberOf(problem, operand.member).prepared});
    argument.tensor = {nullptr,
                       device,
                       static_cast<int>(tensor.dims.size()),
                       tvm::ffi::StringToDLDataType(std::string(Name(tensor.dtype))),
                       argument.shape.data(),
                       argument.strides.data(),
                       0};
    arguments_.emplace_back(&argument.tensor);
    prepared_ = prepared_ || argument.is_prepared;
  }
}

// The thread's next call would otherwise use a stream that is gone by then.
PackedCall::~PackedCall() {
  TVMFFIEnvSetStream(device_.device_type, device_.device_id, outer_stream_, nullptr);
}

void PackedCall::Prepare(const Operands& filters, void* /*prepared*/, Stream stream) const {
  for (const Argument& each : tensors_) {
    if (!each.is_prepared) continue;
    each.tensor.data = filters.At(each.operand);
    filters_.insert_or_assign(each.tensor.data, PreparedFilter(each.tensor, stream));
  }
}

void PackedCall::Run(const Operands& operands, void* /*workspace*/, Stream stream) const {
  for (const Argument& each : tensors_) {
    void* const data = operands.At(each.operand);
    each.tensor.data = each.is_prepared ? filters_.at(data).tensor()->data : data;
  }
  TVMFFIEnvSetStream(device_.device_type, device_.device_id, stream, nullptr);
  tvm::ffi::Any result;
  function_.CallPacked(arguments_.data(), static_cast<int>(arguments_.size()), &result);
}

}  // namespace tvm_cudnn::bench
