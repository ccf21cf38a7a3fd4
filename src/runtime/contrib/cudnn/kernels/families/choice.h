#ifndef TVM_CUDNN_KERNELS_FAMILIES_CHOICE_H_
#define TVM_CUDNN_KERNELS_FAMILIES_CHOICE_H_

#include "kernels/families/family.h"

namespace tvm_cudnn {

struct Choice {
  const Family* family;
  Variant variant;
};

/// The variants that are worth compiling for a race. `rewritten_from` may be null.
std::vector<Choice> ContendersFor(const Problem& problem, const Gpu& gpu, Extents extents,
                                  const Problem* rewritten_from = nullptr);

/// The variant to take without timing, if it is likely to beat the libraries' first choice.
std::optional<Choice> FavouriteFor(const Problem& problem, const Gpu& gpu, Extents extents);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_FAMILIES_CHOICE_H_
