#include "registry/cuda_part.h"

#include "backends/cuda_backends.h"
#include "backends/gemm/blocked_product.h"
#include "kernels/attention/attention.h"
#include "kernels/kernels_backend.h"
#include "registry/cuda/tvm_kernels.h"
#include "tuning/filters.h"

namespace tvm_cudnn {
namespace {

int CountDevices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  // This is all that CUDA says if the parent used it through another library.
  CheckStatus(status, status == cudaErrorInitializationError
                          ? "looking for a GPU, perhaps in a process forked after CUDA was in use"
                          : "looking for a GPU");
  return count;
}

class ProductBuilder {
 public:
  explicit ProductBuilder(const CudaDevice& device)
      : device_(device), fused_(device.environment()) {}

  std::unique_ptr<Plan> Build(const BatchedProduct& product, const Settings& settings) {
    const GuestScope scope(device_.ordinal());
    const bool tensor_ops =
        AllowsTensorOps(settings, device_.environment(), product.operands[kLeft].dtype);
    if (tensor_ops && settings.backends.Contains("kernels")) {
      if (std::unique_ptr<Plan> plan = fused_.Build(product)) return plan;
    }
    return BuildBlockedProduct(product, {handle_.Get(), tensor_ops, WorkspaceLimit(settings)});
  }

 private:
  const CudaDevice& device_;
  FusedAttention fused_;
  LazyHandle handle_;
};

Platform Open(int ordinal) {
  const auto device = std::make_shared<CudaDevice>(ordinal);
  Platform platform{device,
                    {NewGraphBackend(*device), NewClassicBackend(*device), NewGemmBackend(*device),
                     NewKernelsBackend(*device)}};
  platform.build_product = [builder = std::make_shared<ProductBuilder>(*device)](
                               const BatchedProduct& product, const Settings& settings) {
    return builder->Build(product, settings);
  };
  return platform;
}

}  // namespace
}  // namespace tvm_cudnn

const tvm_cudnn::CudaPart tvm_cudnn_cuda_part = {tvm_cudnn::CountDevices, tvm_cudnn::CurrentDevice,
                                                 tvm_cudnn::Open, tvm_cudnn::CompileTvmKernels};
