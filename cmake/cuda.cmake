# The CUDA part, which the core loads on first use.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90-real 100-real 120-real CACHE STRING
    "The GPUs to build for")
endif()
set(CMAKE_CUDA_STANDARD 17)
enable_language(CUDA)
find_package(CUDAToolkit 13 REQUIRED)
set(CUDA_MAJOR ${CUDAToolkit_VERSION_MAJOR})

set(toolkit ${CUDAToolkit_BIN_DIR}/..)
ask_python(site_packages -c "print(__import__('sysconfig').get_path('purelib'))")
find_path(CUDNN_INCLUDE_DIR cudnn.h REQUIRED
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${toolkit}/include PATHS ${site_packages}/nvidia/cudnn/include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 REQUIRED
  HINTS ${CUDAToolkit_LIBRARY_DIR} ${toolkit}/lib64 ${toolkit}/lib PATHS ${site_packages}/nvidia/cudnn/lib)

file(GLOB cuda_sources CONFIGURE_DEPENDS
  ${SOURCES}/device/*.cc ${SOURCES}/device/*.cu ${SOURCES}/registry/cuda/*.cc
  ${SOURCES}/backends/classic/*.cc ${SOURCES}/backends/gemm/*.cc ${SOURCES}/backends/graph/*.cc
  ${SOURCES}/kernels/*.cc ${SOURCES}/kernels/*.cu ${SOURCES}/kernels/jit/*.cc
  ${SOURCES}/kernels/attention/*.cc)

# The kernels that compile at run time, and what they include, go into the library as text.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS ${SOURCES}/kernels/*.cuh)
list(APPEND kernel_files ${SOURCES}/problem/anywhere.h ${SOURCES}/problem/steps.h
  ${SOURCES}/problem/padding.h ${PROJECT_SOURCE_DIR}/include/tvm_cudnn/pad_mode.h
  ${PROJECT_SOURCE_DIR}/include/tvm_cudnn/role.h ${PROJECT_SOURCE_DIR}/include/tvm_cudnn/step_kind.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(embedded "")
foreach(path ${kernel_files})
  file(READ ${path} text)
  string(REPLACE "${SOURCES}/" "" name ${path})
  string(REPLACE "${PROJECT_SOURCE_DIR}/include/" "" name ${name})
  string(APPEND embedded "{\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/kernel_files.inc CONTENT "@embedded@" @ONLY)

# The kernels backend's version is a digest of all that decides what its plans compute.
file(GLOB_RECURSE backend_files CONFIGURE_DEPENDS ${SOURCES}/kernels/*.*)
list(APPEND backend_files ${kernel_files} ${SOURCES}/problem/flat_convolution.h
  ${SOURCES}/device/launch.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${backend_files})
set(digest "")
foreach(path ${backend_files})
  file(SHA256 ${path} part)
  string(SHA256 digest "${digest}${part}")
endforeach()
string(SUBSTRING ${digest} 0 16 digest)
file(CONFIGURE OUTPUT generated/kernels_version.inc CONTENT "\"@digest@\"\n" @ONLY)

add_library(tvm_cudnn_cuda SHARED ${cuda_sources})
target_include_directories(tvm_cudnn_cuda PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_include_directories(tvm_cudnn_cuda SYSTEM PUBLIC ${CUDNN_INCLUDE_DIR})
target_link_libraries(tvm_cudnn_cuda
  PUBLIC tvm_cudnn ${CUDNN_LIBRARY} CUDA::cudart_static PRIVATE CUDA::cublasLt CUDA::nvrtc)
target_compile_options(tvm_cudnn_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)

# Compiles kernels beside the caller's process.
add_executable(tvm_cudnn_compiler ${SOURCES}/kernels/jit/compiler/main.cc ${SOURCES}/kernels/jit/cubin.cc)
target_include_directories(tvm_cudnn_compiler PRIVATE include ${SOURCES})
target_link_libraries(tvm_cudnn_compiler PRIVATE CUDA::nvrtc)
set_target_properties(tvm_cudnn_compiler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(tvm_cudnn_cuda tvm_cudnn_compiler)
install(TARGETS tvm_cudnn_compiler RUNTIME DESTINATION tvm_cudnn/lib)

# The peers and instruments, which benchmark.cc loads for its caller.
file(GLOB bench_sources CONFIGURE_DEPENDS ${SOURCES}/bench/*.cc)
add_library(tvm_cudnn_bench SHARED ${bench_sources})
target_link_libraries(tvm_cudnn_bench PRIVATE tvm_cudnn_cuda)

foreach(library tvm_cudnn_cuda tvm_cudnn_bench)
  target_link_options(${library} PRIVATE ${EXPORTS})
  set_target_properties(${library} PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${library} LIBRARY DESTINATION tvm_cudnn/lib)
endforeach()

unite_each_folder(tvm_cudnn_cuda)
unite_each_folder(tvm_cudnn_bench)
