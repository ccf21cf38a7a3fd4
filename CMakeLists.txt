cmake_minimum_required(VERSION 3.25)
project(tvm_cudnn VERSION 0.1.0 LANGUAGES CXX)

include(CheckLanguage)
set(has_cuda ON)
if(NOT DEFINED TVM_CUDNN_CUDA)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(has_cuda OFF)
    message(WARNING "No CUDA compiler was found, so only CPU tensors will work")
  endif()
endif()
option(TVM_CUDNN_CUDA "Build the CUDA part" ${has_cuda})
option(TVM_CUDNN_PYTHON "Build the Python module" ON)
option(TVM_CUDNN_BUILD_TESTS "Build the C++ tests and benchmarks" OFF)
set(TVM_CUDNN_SANITIZER "" CACHE STRING "With Clang and CUDA off: address or thread")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>>")

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

set(SOURCES ${PROJECT_SOURCE_DIR}/src/runtime/contrib/cudnn)
# A library is never unloaded, since threads that end and graphs that are destroyed call into it.
set(EXPORTS -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map -Wl,--no-undefined
  -Wl,-z,nodelete)
if(TVM_CUDNN_SANITIZER)
  include(cmake/sanitizers.cmake)
endif()

# The core holds all state, and includes no CUDA header.
set(core_folders support problem settings plan verify store tuning rewrites backends
  backends/reference kernels/families registry registry/pytorch)
list(TRANSFORM core_folders REPLACE ".+" "${SOURCES}/\\0/*.cc")
file(GLOB core_sources CONFIGURE_DEPENDS ${core_folders})
add_library(tvm_cudnn SHARED ${core_sources})
unite_each_folder(tvm_cudnn)
set_target_properties(tvm_cudnn PROPERTIES UNITY_BUILD ON)
target_include_directories(tvm_cudnn PUBLIC include ${SOURCES})
target_include_directories(tvm_cudnn SYSTEM PRIVATE ${DMLC_INCLUDE_DIR})
target_link_libraries(tvm_cudnn PUBLIC tvm_ffi Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
target_link_options(tvm_cudnn PRIVATE ${EXPORTS})

set(CUDA_MAJOR 0)
if(TVM_CUDNN_CUDA)
  include(cmake/cuda.cmake)
endif()
set_source_files_properties(${SOURCES}/registry/cuda_loader.cc PROPERTIES
  COMPILE_DEFINITIONS TVM_CUDNN_CUDA_MAJOR=${CUDA_MAJOR})

include(cmake/install.cmake)

if(TVM_CUDNN_PYTHON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS python/bindings.cc ${SOURCES}/bench/benchmark.cc)
  target_link_libraries(_core PRIVATE tvm_cudnn)
  target_compile_options(_core PRIVATE -O1)  # No convolution passes through it.
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS _core LIBRARY DESTINATION tvm_cudnn)
endif()

if(TVM_CUDNN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(TVM_CUDNN_CUDA)
    add_subdirectory(benchmarks)
  endif()
endif()
