find_package(GTest REQUIRED)
set(CMAKE_UNITY_BUILD ON)

file(GLOB_RECURSE host_tests CONFIGURE_DEPENDS cpp/*.cc)
add_executable(host_test ${host_tests} fuzz/readers.cc)
unite_each_folder(host_test)
target_include_directories(host_test PRIVATE cpp)
target_link_libraries(host_test PRIVATE tvm_cudnn GTest::gmock GTest::gtest_main)
# Optimizing GoogleTest's macros takes far longer than running them.
target_compile_options(host_test PRIVATE -O0)
foreach(shard RANGE 3)
  add_test(NAME host_test_${shard} COMMAND host_test --gtest_brief=1
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(host_test_${shard} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
endforeach()

# Only in these builds, since clang-tidy cannot read GCC's precompiled headers.
if(TVM_CUDNN_SANITIZER)
  set(common <algorithm> <filesystem> <functional> <map> <mutex> <set> <sstream> <thread>)
  target_precompile_headers(tvm_cudnn PRIVATE ${common})
  target_precompile_headers(host_test PRIVATE ${common} <future> <gmock/gmock.h> <tvm/ffi/function.h>)
endif()

if(TVM_CUDNN_SANITIZER STREQUAL "address")
  add_subdirectory(fuzz)
endif()

if(TVM_CUDNN_CUDA)
  add_subdirectory(gpu)
endif()
