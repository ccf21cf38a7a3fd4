#ifndef TVM_CUDNN_KERNELS_JIT_PROGRAM_H_
#define TVM_CUDNN_KERNELS_JIT_PROGRAM_H_

#include <memory>
#include <string>

#include "kernels/common/addresses.cuh"
#include "kernels/families/family.h"
#include "plan/backend.h"

namespace tvm_cudnn {

kernel::Addresses AddressesOf(const MemberOperands& operands, void* packed, void* workspace);

/// A variant's kernels, specialized for a problem.
class Program {
 public:
  Program(const Problem& problem, const Family& family, Variant variant);

  const Variant& variant() const { return variant_; }
  const std::string& source() const { return source_; }

  /// Those that the kernels read at run time.
  const std::vector<int>& extents() const { return extents_; }

  /// The operands that may be slices.
  const PerRole<bool>& slices() const { return slices_; }

  /// The name of a launch's kernel, which profiling tools show.
  static std::string EntryOf(const Variant& variant, size_t launch);

  /// A cubin. It needs no GPU. One that serves any size is compiled once.
  std::string Compile(const Version& compute_capability) const;

  /// On the current device. `compiled` is from Plan::Compiled, and counts only if it is of the same
  /// source.
  std::unique_ptr<Plan> Load(const Environment& gpu, const std::string& compiled = {}) const;

 private:
  Variant variant_;
  std::string source_;
  bool needs_wgmma_;
  bool prepares_;
  std::vector<int> extents_;
  PerRole<bool> slices_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_PROGRAM_H_
