#include "kernels/jit/loaded_kernel.h"

namespace tvm_cudnn {

LoadedCubin::LoadedCubin(const std::string& cubin) {
  using Library = Owner<cudaLibrary_t, cudaLibraryUnload>;
  library_ = std::make_shared<Library>(Make<Library>("loading the kernel", cudaLibraryLoadData,
                                                     cubin.data(), nullptr, nullptr, 0, nullptr,
                                                     nullptr, 0));
}

void LoadedCubin::SetConstants(const char* name, const std::vector<int>& values) const {
  void* address = nullptr;
  CheckStatus(cudaLibraryGetGlobal(&address, nullptr, get(), name), "finding the constants");
  const auto stream = NewStream();
  CheckStatus(cudaMemcpyAsync(address, values.data(), values.size() * sizeof(int),
                              cudaMemcpyHostToDevice, stream.get()),
              "cudaMemcpyAsync");
  CheckStatus(cudaStreamSynchronize(stream.get()), "cudaStreamSynchronize");
}

LoadedKernel::LoadedKernel(LoadedCubin cubin, const char* entry, int64_t threads,
                           int64_t shared_bytes, const Environment& gpu)
    : cubin_(std::move(cubin)),
      threads_(static_cast<int>(threads)),
      shared_bytes_(static_cast<int>(shared_bytes)),
      dependent_(gpu.compute_capability[0] >= 9) {
  CheckStatus(cudaLibraryGetKernel(&kernel_, cubin_.get(), entry), "finding the kernel");
  CheckStatus(
      cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_),
      "reserving shared memory");
}

int LoadedKernel::ResidentBlocks() const {
  int resident = 0;
  CheckStatus(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel_, threads_, shared_bytes_),
      "asking for the occupancy");
  return resident;
}

void LoadedKernel::Launch(int64_t blocks, void** parameters, Stream stream) const {
  cudaLaunchAttribute dependent{cudaLaunchAttributeProgrammaticStreamSerialization};
  dependent.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch = {
      dim3(static_cast<unsigned>(blocks)), dim3(threads_), static_cast<size_t>(shared_bytes_),
      static_cast<cudaStream_t>(stream),   &dependent,     dependent_ ? 1U : 0U};
  CheckStatus(cudaLaunchKernelExC(&launch, kernel_, parameters), "launching a kernel");
}

}  // namespace tvm_cudnn
