# The core library, its headers and the CMake package. A wheel and `cmake --install` have the same
# layout, in which find_package looks under PREFIX/tvm_cudnn.

# In a wheel, tvm-ffi, TVM and NVIDIA's packages are neighbours. Otherwise they stay where they were found.
set(run_path $ORIGIN/../../tvm_ffi/lib $ORIGIN/../../tvm/lib
  $ORIGIN/../../nvidia/cudnn/lib $ORIGIN/../../nvidia/cu13/lib)
if(NOT SKBUILD)
  cmake_path(GET ffi_library PARENT_PATH ffi_library_dir)
  cmake_path(GET ffi_library_dir PARENT_PATH ffi_root)
  list(APPEND run_path ${ffi_library_dir})
  if(TVM_CUDNN_CUDA)
    cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_library_dir)
    list(APPEND run_path ${cudnn_library_dir} ${CUDAToolkit_LIBRARY_DIR})
  endif()
endif()
set_target_properties(tvm_cudnn PROPERTIES INSTALL_RPATH "${run_path}")
install(TARGETS tvm_cudnn LIBRARY DESTINATION tvm_cudnn/lib)
install(DIRECTORY include/ DESTINATION tvm_cudnn/include)

include(CMakePackageConfigHelpers)
configure_file(cmake/tvm_cudnn-config.cmake.in package/tvm_cudnn-config.cmake @ONLY)
write_basic_package_version_file(package/tvm_cudnn-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION tvm_cudnn/lib/cmake/tvm_cudnn)
