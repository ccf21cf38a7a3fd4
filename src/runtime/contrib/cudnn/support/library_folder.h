#ifndef TVM_CUDNN_SUPPORT_LIBRARY_FOLDER_H_
#define TVM_CUDNN_SUPPORT_LIBRARY_FOLDER_H_

#include <dlfcn.h>

#include <filesystem>

namespace tvm_cudnn {

/// The folder of the loaded library that defines `symbol`.
template <typename Symbol>
std::filesystem::path FolderOf(Symbol* symbol) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(symbol), &library);
  return std::filesystem::path(library.dli_fname).parent_path();
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_LIBRARY_FOLDER_H_
