cmake_minimum_required(VERSION 3.25)
project(deploy LANGUAGES CXX)

find_package(tvm_cudnn REQUIRED)
find_path(TVM_LIBRARY_DIR libtvm_runtime.so REQUIRED DOC "The lib folder of the tvm package")

add_executable(run run.cc)
target_link_libraries(run PRIVATE tvm_cudnn::tvm_cudnn ${CMAKE_DL_LIBS})
set_target_properties(run PROPERTIES BUILD_RPATH ${TVM_LIBRARY_DIR})

add_executable(model model.cc)
target_link_libraries(model PRIVATE tvm_cudnn::tvm_cudnn)
