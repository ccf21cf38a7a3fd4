#include "registry/packed.h"

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/reflection/accessor.h>

#include <algorithm>

#include "problem/chain.h"
#include "problem/dtype.h"
#include "problem/strided.h"
#include "registry/choose_plans.h"
#include "registry/dispatch.h"
#include "registry/prepared.h"
#include "registry/products.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "tvm_cudnn/deploy.h"
#include "tvm_cudnn/tvm_cudnn.h"

namespace tvm_cudnn {
namespace {

namespace ffi = tvm::ffi;

// TVM's cuDNN client passes a tensor's type as the compiler's own object.
std::optional<DLDataType> DataTypeIn(const ffi::AnyView& argument) {
  if (argument.GetTypeKey() != "ir.PrimType") return argument.as<DLDataType>();
  const ffi::reflection::FieldGetter field("ir.PrimType", "dtype");
  return field(argument.cast<ffi::ObjectRef>()).as<DLDataType>();
}

ffi::Any ConvolveBySpec(Pass pass, Arguments& args) {
  const std::string_view spec = args.Text("spec");
  const SpecOptions options(pass, spec);
  const auto [first, second, output] = TensorNames(pass);
  std::array<const DLTensor*, kRoleCount> tensors = {args.View(first)};
  if (pass != Pass::kBackwardFilter && spec.find("prepared=true") != std::string_view::npos) {
    if (const std::optional<ffi::Tensor> constant = args.PeekTensor()) AdoptConstant(*constant);
  }
  tensors[1] = args.Tensor(second);
  size_t count = 2;
  do {
    tensors.at(count++) = args.View("an epilogue operand", output);
  } while (args.remaining() > 0 && count < tensors.size());
  args.Finish();
  Dispatch(options, {tensors.data(), count}, CurrentStream(*tensors[0]));
  return {};
}

ffi::Any ConvolveChain(Arguments& args) {
  const auto options = ChainOptions::Of(args.Text("chain"));
  const std::vector<size_t>& filters = options->Filters();
  std::vector<const DLTensor*> tensors = {args.View("x")};
  for (size_t member = 0; args.remaining() > 0;) {
    if (member < filters.size() && filters[member] == tensors.size()) {
      const std::optional<ffi::Tensor> constant = args.PeekTensor();
      if (MemberOf(options->chain(), member++).prepared && constant) AdoptConstant(*constant);
    }
    tensors.push_back(args.View("an operand"));
  }
  Dispatch(*options, {tensors.data(), tensors.size()}, CurrentStream(*tensors[0]));
  return {};
}

}  // namespace

void Register(const PackedFunction& function) {
  const auto call = [function](ffi::PackedArgs packed, ffi::Any* result) {
    const auto as = [&](const char* kind, const std::exception& error) {
      return ffi::Error(kind, function.name + ": " + error.what(), "");
    };
    try {
      Arguments args(packed);
      *result = function.body(args);
    } catch (const ValueError& error) {
      throw as("ValueError", error);
    } catch (const TypeError& error) {
      throw as("TypeError", error);
    } catch (const Interrupted& error) {
      throw error.raised_by_host ? ffi::EnvErrorAlreadySet() : as("RuntimeError", error);
    } catch (const std::exception& error) {
      throw as("RuntimeError", error);
    }
  };
  ffi::Function::SetGlobal(function.name, ffi::Function::FromPacked(call), /*override=*/true);
}

const ffi::AnyView& Arguments::Next(std::string_view name) {
  if (remaining() == 0) throw TypeError(Concat("argument ", next_ + 1, ", ", name, ", is missing"));
  return args_.data()[next_++];
}

template <typename T>
T Arguments::Take(std::string_view name, std::string_view kind) {
  const ffi::AnyView& argument = Next(name);
  if (const std::optional<T> value = argument.try_cast<T>()) return *value;
  throw TypeError(
      Concat("argument ", next_, ", ", name, ", must be ", kind, ", not ", argument.GetTypeKey()));
}

int64_t Arguments::Integer(std::string_view name) { return Take<int64_t>(name, "an integer"); }
double Arguments::Number(std::string_view name) { return Take<double>(name, "a number"); }

const DLTensor* Arguments::Tensor(std::string_view name) {
  const DLTensor* tensor = Take<DLTensor*>(name, "a tensor");
  CheckReadable(tensor, name);
  return tensor;
}

const DLTensor* Arguments::View(std::string_view name, std::string_view name_if_last) {
  std::optional<ffi::Shape> view;
  if (remaining() > 0) view = args_[next_].try_cast<ffi::Shape>();
  if (view) ++next_;
  if (remaining() <= 1 && !name_if_last.empty()) name = name_if_last;
  const DLTensor* tensor = Tensor(name);
  if (!view) return tensor;
  return &views_.emplace_front(*view, ViewOf(*tensor, view->data(), view->size(), name)).second;
}

std::optional<ffi::Tensor> Arguments::PeekTensor() const {
  return remaining() == 0 ? std::nullopt : args_[next_].as<ffi::Tensor>();
}

int Arguments::CountTensors() const {
  const auto is_tensor = [](const ffi::AnyView& each) {
    return each.try_cast<DLTensor*>().has_value();
  };
  return static_cast<int>(
      std::count_if(args_.data() + next_, args_.data() + args_.size(), is_tensor));
}

int32_t* Arguments::Pointer(std::string_view name) {
  void* pointer = Take<void*>(name, "a pointer");
  if (pointer == nullptr) throw ValueError(Concat(name, " is null"));
  return static_cast<int32_t*>(pointer);
}

// Reads the C structure, because casting to a string would copy the text on every call.
std::string_view Arguments::Text(std::string_view name) {
  const ffi::AnyView& argument = Next(name);
  const auto& raw = reinterpret_cast<const TVMFFIAny&>(argument);
  if (raw.type_index == kTVMFFIRawStr && raw.v_c_str != nullptr) return raw.v_c_str;
  if (raw.type_index == kTVMFFISmallStr) return {raw.v_bytes, raw.small_str_len};
  if (raw.type_index == kTVMFFIStr) {
    const TVMFFIByteArray* bytes = TVMFFIBytesGetByteArrayPtr(raw.v_obj);
    return {bytes->data, bytes->size};
  }
  if (const std::optional<DLDataType> dtype = DataTypeIn(argument)) {
    return Name(
        InContext(name, [&] { return ParseDType(std::string(ffi::DLDataTypeToString(*dtype))); }));
  }
  throw TypeError(
      Concat("argument ", next_, ", ", name, ", must be a string, not ", argument.GetTypeKey()));
}

void Arguments::Finish() const {
  if (remaining() > 0) {
    throw TypeError(Concat("expected ", next_, " arguments, got ", args_.size()));
  }
}

Stream CurrentStream(const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCUDA || tensor.device.device_id < 0) return nullptr;
  return TVMFFIEnvGetStream(tensor.device.device_type, tensor.device.device_id);
}

void Init(bool replace) {
  for (const Pass pass : {Pass::kForward, Pass::kBackwardData, Pass::kBackwardFilter}) {
    Register({Concat("tvm_cudnn.conv.", Name(pass)),
              [pass](Arguments& args) { return ConvolveBySpec(pass, args); }});
  }
  Register({"tvm_cudnn.chain.forward", ConvolveChain});
  Register({"tvm_cudnn.prepare", [](Arguments& args) {
              const DLTensor& w = *args.Tensor("w");
              args.Finish();
              return ffi::Any(AsTensor(PreparedFilter(w, CurrentStream(w))));
            }});
  Register({"tvm_cudnn.choose_plans", [](Arguments& args) {
              const std::string_view workload = args.Text("workload");
              const DLTensor& x = *args.Tensor("x");
              args.Finish();
              ChoosePlansOnce(workload, x.device, CurrentStream(x));
              return ffi::Any();
            }});
  // Relax's own assertion is a Python function of TVM's compiler, which a host may lack.
  Register({"tvm_cudnn.require", [](Arguments& args) {
              const bool holds = args.Integer("holds") != 0;
              const std::string_view message = args.Text("message");
              const DLTensor& x = *args.Tensor("x");
              args.Finish();
              if (holds) return ffi::Any();
              const std::vector<int64_t> shape(x.shape, x.shape + x.ndim);
              throw ValueError(Concat(message, ", but got the shape [", Join(shape, ", "), "]"));
            }});
  for (const PackedFunction& function : ProductFunctions()) Register(function);
  Register({"tvm_cudnn.deploy.register_kernel_compiler", [](Arguments& args) {
              args.Finish();
              RegisterKernelCompiler();
              return ffi::Any();
            }});
  for (const PackedFunction& function : UpstreamFunctions()) {
    if (replace || !ffi::Function::GetGlobal(function.name)) Register(function);
  }
}

}  // namespace tvm_cudnn
