#ifndef TVM_CUDNN_PROBLEM_BINDING_H_
#define TVM_CUDNN_PROBLEM_BINDING_H_

#include <dlpack/dlpack.h>

#include <string>
#include <string_view>
#include <vector>

#include "problem/overlap.h"
#include "problem/tensor.h"
#include "problem/text_form.h"

namespace tvm_cudnn {

/// A call's tensors: those of OperandsOf.
struct TensorList {
  const DLTensor* const* begin() const { return items; }
  const DLTensor* const* end() const { return items + size; }
  const DLTensor& operator[](size_t i) const { return *items[i]; }

  const DLTensor* const* items;
  size_t size;
};

/// The keys of a problem that tensors cannot answer, and "recurs", which is about the call.
inline constexpr std::array<std::string_view, 20> kSpecKeys = {
    "stride",     "pad",     "pad_value", "dilation",    "groups",     "layout", "epilogue",
    "accumulate", "flip",    "prepared",  "prologue",    "statistics", "norm",   "epsilon",
    "pad_mode",   "shuffle", "pool",      "pool_stride", "pool_pad",   "recurs"};

/// Throws ValueError for a key that is unknown, or that the tensors answer themselves.
KeyValues ParseSpec(std::string_view text);

/// Gives a problem the sizes of x and w, whose shapes are in its layout's order, and validates it.
void BindShapes(const Dims& x, const Dims& w, const KeyValues& values, Problem& problem);

/// The problem that tensors of these shapes, types, strides and alignments pose, all validated.
Problem BindProblem(Pass pass, const KeyValues& spec, TensorList tensors);

/// The chain, with the strides and alignments of tensors that have its shapes and types.
Problem BindChain(Problem chain, TensorList tensors);

/// Checks where a call's tensors lie, which may change from one call of a problem to the next.
class Placement {
 public:
  explicit Placement(const Problem& problem);

  /// Throws ValueError if a pointer is null, or if an output overlaps another operand.
  Operands Locate(TensorList tensors) const;

 private:
  struct Placed {
    Operand operand;
    size_t position;
    Footprint footprint;
    bool is_output;
  };

  Problem problem_;
  std::vector<Placed> placed_;  // Those that are not empty. The outputs are last.
};

/// Throws TypeError for a type that no problem has. `name` is for that message.
DType TypeOf(const DLTensor& tensor, std::string_view name);

inline uintptr_t AddressOf(const DLTensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

/// "cpu", "cuda:0".
std::string Name(DLDevice device);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_BINDING_H_
