#ifndef TVM_CUDNN_SUPPORT_LIBRARY_FOLDER_H_
#define TVM_CUDNN_SUPPORT_LIBRARY_FOLDER_H_

#include <dlfcn.h>

#include <filesystem>

namespace tvm_cudnn {

/// The loaded library that defines `symbol`.
template <typename Symbol>
std::filesystem::path LibraryOf(Symbol* symbol) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(symbol), &library);
  return library.dli_fname;
}

template <typename Symbol>
std::filesystem::path FolderOf(Symbol* symbol) {
  return LibraryOf(symbol).parent_path();
}

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_SUPPORT_LIBRARY_FOLDER_H_
