#ifndef TVM_CUDNN_TVM_CUDNN_H_
#define TVM_CUDNN_TVM_CUDNN_H_

#include <dlpack/dlpack.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tvm_cudnn/error.h"
#include "tvm_cudnn/prepared.h"
#include "tvm_cudnn/problem.h"
#include "tvm_cudnn/report.h"
#include "tvm_cudnn/settings.h"

namespace tvm_cudnn {

/// Registers the packed functions. Call it before starting threads. It makes no CUDA call.
/// `tvm.contrib.cudnn.*` names that the host has registered already stay, unless `replace` is set.
/// Load TVM's libraries first: one built with USE_CUDNN aborts if those names are taken.
void Init(bool replace = false);

/// Adds a folder to search for cuDNN, cuBLASLt and NVRTC, ahead of the system's.
void AddLibraryFolder(const std::string& folder);

/// Why CUDA tensors cannot be used, or nothing if they can.
std::optional<std::string> WhyNoCuda();

Environment EnvironmentOf(DLDevice device);

/// What `tvm_cudnn.conv.forward` does. `tensors` are x, w, the epilogue's operands and y.
void Forward(std::string_view spec, const std::vector<const DLTensor*>& tensors,
             void* stream = nullptr);

/// What `tvm_cudnn.conv.backward_data` does. `tensors` are dy, w, the epilogue's operands and dx.
void BackwardData(std::string_view spec, const std::vector<const DLTensor*>& tensors,
                  void* stream = nullptr);

/// What `tvm_cudnn.conv.backward_filter` does. `tensors` are dy, x and dw.
void BackwardFilter(std::string_view spec, const std::vector<const DLTensor*>& tensors,
                    void* stream = nullptr);

/// What `tvm_cudnn.chain.forward` does. `tensors` are x, each member's filter and operands, and the
/// outputs.
void ForwardChain(std::string_view chain, const std::vector<const DLTensor*>& tensors,
                  void* stream = nullptr);

/// The decision in force for a problem, which is made now if need be.
Report Explain(const Problem& problem, DLDevice device);

/// The same, except that it goes on with a stored search that is unfinished, under any budget.
Report Tune(const Problem& problem, DLDevice device);

/// Makes the decisions for several problems side by side. After two seconds it shows its progress,
/// if standard error is a terminal. With `may_borrow`, a layer's further size takes the nearest
/// one's plan, as a call would.
void ChoosePlans(const std::vector<Problem>& problems, DLDevice device, bool may_borrow = false);

/// This process's decisions: by device, and then in order. Each device keeps its latest 4096.
std::vector<Report> Reports();

/// Drops the cached plans and gives scratch memory back, except what captured graphs hold. It waits
/// for each GPU in use, so no thread may be capturing.
void ReleaseMemory();

struct CheckResult {
  Report report;
  int64_t compared = 0;       // Output elements compared with the float64 reference.
  double relative_error = 0;  // L2, over those elements.
  std::optional<std::string> mismatch;
};

/// Runs a problem on seeded data and compares the result with a direct computation.
CheckResult Check(const Problem& problem, DLDevice device, uint64_t seed = 0);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_TVM_CUDNN_H_
