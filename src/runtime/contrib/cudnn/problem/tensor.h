#ifndef TVM_CUDNN_PROBLEM_TENSOR_H_
#define TVM_CUDNN_PROBLEM_TENSOR_H_

#include <string_view>
#include <utility>
#include <vector>

#include "tvm_cudnn/problem.h"

namespace tvm_cudnn {

inline constexpr double kMostElements = 0x1p48;
inline constexpr std::array<std::string_view, 3> kPassNames = {"forward", "backward_data",
                                                               "backward_filter"};

/// An operand of a call. A problem that is no chain is its own member 0.
struct Operand {
  bool operator<(const Operand& other) const {
    return std::pair(member, role) < std::pair(other.member, other.role);
  }

  size_t member;
  Role role;
};

/// The address of each operand's first element.
struct MemberOperands : PerRole<void*> {
  PerRole<int> gaps;  // See Plan::TakesSlice.
};

/// As with a Problem, a chain's last member holds the others.
struct Operands : MemberOperands {
  MemberOperands& Of(size_t member) { return member < earlier.size() ? earlier[member] : *this; }
  const MemberOperands& Of(size_t member) const {
    return member < earlier.size() ? earlier[member] : *this;
  }
  void*& At(Operand operand) { return Of(operand.member)[operand.role]; }
  void* At(Operand operand) const { return Of(operand.member)[operand.role]; }

  void* prepared = nullptr;  // See Plan::Prepare.
  std::vector<MemberOperands> earlier;
};

/// Element offsets from a tensor's first element: its lowest, and one past its highest.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
};

/// An operand with its axes in channels-first order, whatever the layout. A scale or a bias has
/// the shape (1, the output's channels, 1, ...).
struct TensorDesc {
  int64_t elements() const;
  int64_t dense_bytes() const;
  Span span() const;
  int64_t Offset(const Dims& index) const;
  bool IsDense(Layout layout) const;

  DType dtype;
  Dims dims;
  Dims strides;
};

TensorDesc Describe(const Problem& problem, Role role);

/// The two tensors that a pass multiplies, in the order of a call: x and w, dy and w, or dy and x.
std::array<Role, 2> InputsOf(Pass pass);
Role OutputOf(const Problem& problem);

/// The operands in the order of a call: the inputs, those of the prologue and of the epilogue,
/// the statistics, the output.
std::vector<Role> RolesOf(const Problem& problem);

/// Whether x has no elements: its batch or a spatial axis is 0.
inline bool HasEmptyInput(const Problem& problem) {
  return Describe(problem, Role::kX).elements() == 0;
}

inline bool HasPrologue(const Problem& problem) {
  return !problem.prologue.empty() || problem.norm != Norm::kNone;
}

/// Whether x is changed as it is loaded: by a prologue, or by padding that repeats it.
inline bool ChangesInput(const Problem& problem) {
  return HasPrologue(problem) || problem.pad_mode != PadMode::kZeros;
}

/// Whether y is pooled or shuffled.
inline bool IsResampled(const Problem& problem) {
  return problem.pool > 1 || !problem.shuffle.empty();
}

bool HasOperand(const Problem& problem, Role role);

std::string_view Name(Pass pass);
std::string_view Name(Role role);

/// The names of the inputs and the output, in that order.
std::array<std::string_view, 3> TensorNames(Pass pass);

/// What a pass calls the operand: "y" forward, and "dy" backward.
std::string NameIn(Pass pass, Role role);

bool IsPerChannel(Role role);

inline bool IsOfPrologue(Role role) { return role == Role::kInScale || role == Role::kInBias; }

/// True if the operand is dense in the problem's layout and fully aligned, or is empty.
bool IsPlain(const Problem& problem, Role role);

/// If the operand is an aligned slice of the channels of a dense channels-last tensor, the elements
/// between one pixel's last channel and the next pixel's first. Otherwise 0.
int SliceGap(const Problem& problem, Role role);

int64_t Product(const Dims& dims);
Dims DenseStrides(const Dims& dims, Layout layout);

/// Between channels-first order and the layout's own order of axes.
Dims ToLayoutOrder(Dims dims, Layout layout);
Dims FromLayoutOrder(Dims dims, Layout layout);

/// Steps `index` through `dims`, last axis fastest. False once it has wrapped around to zeros.
bool Advance(Dims& index, const Dims& dims);

/// The number of products in each output's sum, padding included.
int64_t SumLength(const Problem& problem);

/// A plain problem without the strides that it may spell out, which a new shape would make wrong.
Problem WithoutStrides(Problem problem);

/// In elements.
int64_t LargestOperand(const Problem& problem);

/// How far the dilated filter reaches along a spatial axis.
int64_t FilterReach(const Problem& problem, size_t axis);

/// The same convolution with leading spatial axes of size 1, up to `rank`. Operands must be plain.
Problem WithRankAtLeast(Problem problem, size_t rank);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_TENSOR_H_
