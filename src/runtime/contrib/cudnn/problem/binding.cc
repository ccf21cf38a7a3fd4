#include "problem/binding.h"

#include <tvm/ffi/dtype.h>

#include <algorithm>

#include "problem/chain.h"
#include "problem/dtype.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

Dims ShapeOf(const DLTensor& tensor) { return {tensor.shape, tensor.shape + tensor.ndim}; }
std::string ShapeText(const Dims& dims) { return "(" + Join(dims, ", ") + ")"; }

// Empty for the null strides of a compact tensor.
Dims StridesOf(const DLTensor& tensor) {
  return tensor.strides == nullptr ? Dims() : Dims(tensor.strides, tensor.strides + tensor.ndim);
}

int AlignmentOf(const DLTensor& tensor) {
  const uintptr_t address = AddressOf(tensor) | kFullAlignment;
  return static_cast<int>(address & ~(address - 1));
}

void CheckCountAndDevices(const Problem& problem, TensorList tensors) {
  std::vector<std::string> names;
  for (const Operand operand : OperandsOf(problem)) names.push_back(NameIn(problem, operand));
  if (names.size() != tensors.size) {
    throw TypeError(Concat("expected the tensors ", Join(names, ", "), ", but got ", tensors.size));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (Name(tensors[i].device) != Name(tensors[0].device)) {
      throw ValueError(Concat(names[i], " is on ", Name(tensors[i].device), ", but ", names[0],
                              " is on ", Name(tensors[0].device)));
    }
  }
}

// A vector, or any shape that broadcasts onto the output's channel axis alone.
Dims PerChannelStrides(const Problem& problem, Role role, const DLTensor& tensor) {
  const Dims wanted = ToLayoutOrder(Describe(problem, role).dims, problem.layout);
  Dims shape = ShapeOf(tensor);
  const int64_t channels = Product(wanted);
  const bool is_vector = shape == Dims{channels};
  if (shape.size() < wanted.size()) shape.insert(shape.begin(), wanted.size() - shape.size(), 1);
  if (!is_vector && shape != wanted) {
    throw ValueError(Concat(Name(role), " has shape ", ShapeText(ShapeOf(tensor)),
                            ", but must be (", channels, ") or ", ShapeText(wanted)));
  }
  int64_t stride = 1;
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] > 1) stride = tensor.strides[axis];
  }
  return Dims(wanted.size(), stride);
}

Dims FullStrides(const Problem& problem, Role role, const DLTensor& tensor) {
  const TensorDesc dense = Describe(problem, role);
  const Dims wanted = ToLayoutOrder(dense.dims, problem.layout);
  if (ShapeOf(tensor) != wanted) {
    throw ValueError(Concat(NameIn(problem.pass, role), " has shape ", ShapeText(ShapeOf(tensor)),
                            ", but must be ", ShapeText(wanted), " for ", MemberText(problem)));
  }
  const Dims strides = StridesOf(tensor);
  return strides.empty() ? dense.strides : FromLayoutOrder(strides, problem.layout);
}

Format FormatOf(const Problem& dense, Role role, const DLTensor& tensor) {
  const bool is_vector = IsPerChannel(role) || (IsOfPrologue(role) && !dense.per_sample);
  return {TypeOf(tensor, NameIn(dense.pass, role)),
          (is_vector ? PerChannelStrides : FullStrides)(dense, role, tensor), AlignmentOf(tensor)};
}

// The spec's layout orders the shapes. The strides say which layout needs the least copying.
Layout CheapestLayout(const Problem& problem) {
  const auto bytes_to_copy = [&](Layout layout) {
    int64_t bytes = 0;
    for (const Role role : RolesOf(problem)) {
      const TensorDesc tensor = Describe(problem, role);
      if (!tensor.IsDense(layout)) bytes += tensor.dense_bytes();
    }
    return bytes;
  };
  const Layout other =
      problem.layout == Layout::kChannelsLast ? Layout::kChannelsFirst : Layout::kChannelsLast;
  return bytes_to_copy(other) < bytes_to_copy(problem.layout) ? other : problem.layout;
}

}  // namespace

KeyValues ParseSpec(std::string_view text) {
  return InContext("spec", [&] {
    KeyValues spec = ParseKeyValues(text);
    for (const auto& [key, value] : spec) {
      if (std::count(kSpecKeys.begin(), kSpecKeys.end(), key) == 0) {
        throw ValueError(Concat("unknown key ", Quote(key), "; the keys are ",
                                Join(kSpecKeys, ", "), ", and the tensors give the rest"));
      }
    }
    return spec;
  });
}

void BindShapes(const Dims& x, const Dims& w, const KeyValues& values, Problem& problem) {
  const std::string x_name = NameIn(problem.pass, Role::kX);
  const std::string w_name = NameIn(problem.pass, Role::kW);
  if (w.size() != x.size()) {
    throw ValueError(Concat(w_name, " has ", w.size(), " axes, but ", x_name, " has ", x.size()));
  }
  const Dims image = FromLayoutOrder(x, problem.layout);
  const Dims filter = FromLayoutOrder(w, problem.layout);
  problem.n = image[0];
  problem.c = image[1];
  problem.k = filter[0];
  problem.size.assign(image.begin() + 2, image.end());
  problem.filter.assign(filter.begin() + 2, filter.end());
  if (problem.groups > 0 && problem.c / problem.groups != filter[1]) {
    throw ValueError(Concat(w_name, " has shape ", ShapeText(w), " with ", filter[1],
                            " input channels, but ", x_name, " ", ShapeText(x), " has ", problem.c,
                            " channels, and groups is ", problem.groups));
  }
  ReadPadding(values, problem);
  problem.Validate();
}

DType TypeOf(const DLTensor& tensor, std::string_view name) {
  return InContext(Concat(name, "'s type"), [&] {
    try {
      return ParseDType(std::string(tvm::ffi::DLDataTypeToString(tensor.dtype)));
    } catch (const tvm::ffi::Error&) {
      throw TypeError(Concat("DLPack's type code ", int{tensor.dtype.code}, " is not supported"));
    }
  });
}

Problem BindProblem(Pass pass, const KeyValues& spec, TensorList tensors) {
  Problem bare;
  bare.pass = pass;
  if (tensors.size < 3) CheckCountAndDevices(bare, tensors);
  const auto name = [&](Role role) { return NameIn(pass, role); };
  const auto [first, second] = InputsOf(pass);
  PerRole<const DLTensor*> given;
  given[first] = &tensors[0];
  given[second] = &tensors[1];
  const DLTensor& output = tensors[tensors.size - 1];
  given[OutputOf(bare)] = &output;
  const DLTensor& x = *given[Role::kX];
  if (x.ndim < 3 || x.ndim > 5) {
    throw ValueError(Concat(name(Role::kX), " has ", x.ndim, " axes, not 3, 4 or 5"));
  }
  KeyValues values = spec;
  values.erase("recurs");
  values["dtype"] = Name(TypeOf(tensors[0], name(first)));
  values["out_dtype"] = Name(TypeOf(output, name(OutputOf(bare))));
  Problem problem = ReadFields(values, x.ndim - 2);
  problem.pass = pass;

  const std::vector<Role> roles = RolesOf(problem);
  CheckCountAndDevices(problem, tensors);
  const DType wanted = second == Role::kW ? FilterType(problem.dtype) : problem.dtype;
  if (const DType other = TypeOf(tensors[1], name(second)); other != wanted) {
    throw TypeError(Concat(name(second), " is ", Name(other), ", but ", name(first), " is ",
                           Name(problem.dtype),
                           wanted == problem.dtype ? "" : ", which needs int8"));
  }
  BindShapes(ShapeOf(x), ShapeOf(*given[Role::kW]), values, problem);

  problem.per_sample =
      IsOfPrologue(roles[2]) && tensors[2].ndim == x.ndim && tensors[2].shape[0] > 1;
  const Problem dense = problem;
  for (size_t i = 0; i < roles.size(); ++i) {
    const Role role = roles[i];
    problem.formats[role] = FormatOf(dense, role, tensors[i]);
    // Empty tensors may all have the same address.
    if (role == Role::kResidual && Product(ShapeOf(output)) > 0) {
      problem.in_place = AddressOf(tensors[i]) == AddressOf(output);
    }
  }
  problem.Validate();
  problem.layout = CheapestLayout(problem);
  return problem;
}

Problem BindChain(Problem chain, TensorList tensors) {
  CheckCountAndDevices(chain, tensors);
  const DLTensor* const* next = tensors.begin();
  for (const Operand operand : OperandsOf(chain)) {
    Problem& member = MemberOf(chain, operand.member);
    const DLTensor& tensor = **next++;
    InContext(Concat("member ", operand.member + 1), [&] {
      const Role role = operand.role;
      const DType wanted = Describe(member, role).dtype;
      member.formats[role] = FormatOf(WithoutStrides(member), role, tensor);
      if (member.formats[role].dtype != wanted) {
        throw TypeError(Concat(NameIn(member.pass, role), " is ", Name(*member.formats[role].dtype),
                               ", but must be ", Name(wanted)));
      }
    });
  }
  chain.Validate();
  return chain;
}

Placement::Placement(const Problem& problem) : problem_(problem) {
  const std::vector<Operand> operands = OperandsOf(problem);
  if (Describe(problem, operands.back()).elements() == 0) return;
  for (size_t i = 0; i < operands.size(); ++i) {
    const TensorDesc tensor = Describe(problem, operands[i]);
    if (tensor.elements() == 0) continue;
    placed_.push_back({operands[i], i, Footprint(tensor), IsOutput(problem, operands[i])});
  }
}

Operands Placement::Locate(TensorList tensors) const {
  Operands addresses;
  addresses.earlier.resize(problem_.earlier.size());
  for (auto each = placed_.begin(); each != placed_.end(); ++each) {
    const DLTensor& tensor = tensors[each->position];
    if (tensor.data == nullptr) {
      throw ValueError(NameIn(problem_, each->operand) + "'s data pointer is null");
    }
    addresses.At(each->operand) = static_cast<char*>(tensor.data) + tensor.byte_offset;
    for (auto other = placed_.begin(); each->is_output && other != each; ++other) {
      const bool is_itself = problem_.in_place && other->operand.role == Role::kResidual &&
                             each->operand.role != Role::kStatistics;
      if (!is_itself && other->footprint.MayOverlap(AddressOf(tensors[other->position]),
                                                    each->footprint, AddressOf(tensor))) {
        throw ValueError(Concat(NameIn(problem_, each->operand), " overlaps ",
                                NameIn(problem_, other->operand), " in memory"));
      }
    }
  }
  if (!addresses.earlier.empty()) Link(problem_, addresses);
  return addresses;
}

std::string Name(DLDevice device) {
  if (device.device_type == kDLCPU) return "cpu";
  if (device.device_type == kDLCUDA) return Concat("cuda:", device.device_id);
  return Concat("DLPack device type ", static_cast<int>(device.device_type));
}

}  // namespace tvm_cudnn
