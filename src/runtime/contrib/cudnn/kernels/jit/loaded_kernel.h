#ifndef TVM_CUDNN_KERNELS_JIT_LOADED_KERNEL_H_
#define TVM_CUDNN_KERNELS_JIT_LOADED_KERNEL_H_

#include <memory>
#include <vector>

#include "device/owners.h"
#include "plan/backend.h"
#include "tvm_cudnn/report.h"

namespace tvm_cudnn {

/// A cubin on the current device.
class LoadedCubin {
 public:
  explicit LoadedCubin(const std::string& cubin);

  /// Fills the start of a `__constant__` array, before any launch.
  void SetConstants(const char* name, const std::vector<int>& values) const;

  cudaLibrary_t get() const { return library_->get(); }

 private:
  std::shared_ptr<const Owner<cudaLibrary_t, cudaLibraryUnload>> library_;
};

/// One of its kernels, with the size of its blocks.
class LoadedKernel {
 public:
  LoadedKernel(LoadedCubin cubin, const char* entry, int64_t threads, int64_t shared_bytes,
               const Environment& gpu);

  /// How many blocks one multiprocessor runs at once.
  int ResidentBlocks() const;

  /// A programmatic dependent launch, where the GPU has it. The kernel calls SyncGridDependency.
  void Launch(int64_t blocks, void** parameters, Stream stream) const;

 private:
  LoadedCubin cubin_;
  cudaKernel_t kernel_ = nullptr;
  int threads_;
  int shared_bytes_;
  bool dependent_;
};

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_KERNELS_JIT_LOADED_KERNEL_H_
