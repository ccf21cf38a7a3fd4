add_executable(startup_benchmark startup.cc)
target_link_libraries(startup_benchmark PRIVATE tvm_cudnn_cuda)

add_executable(warm_call_benchmark warm_call.cc ${SOURCES}/bench/benchmark.cc)
target_link_libraries(warm_call_benchmark PRIVATE tvm_cudnn_cuda)
