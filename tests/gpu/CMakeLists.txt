file(GLOB_RECURSE gpu_tests CONFIGURE_DEPENDS *.cc)
add_executable(gpu_test ${gpu_tests})
unite_each_folder(gpu_test)
target_include_directories(gpu_test PRIVATE .)
target_compile_definitions(gpu_test PRIVATE KERNELS_FOLDER="${SOURCES}/kernels"
  EMULATOR_COMMAND="'${CMAKE_CXX_COMPILER}' -std=c++17 -O1 -march=native -w -fno-strict-aliasing -fvisibility=hidden -shared -fPIC -I'${CMAKE_CURRENT_SOURCE_DIR}/kernels' -I'${SOURCES}' -I'${PROJECT_SOURCE_DIR}/include'")
target_compile_options(gpu_test PRIVATE -Og)  # Much quicker to compile than -O3.
target_link_libraries(gpu_test PRIVATE tvm_cudnn_cuda GTest::gmock GTest::gtest_main)
target_link_options(gpu_test PRIVATE -Wl,--export-dynamic-symbol=InitializeInjectionNvtx2)

# One entry for each test, so that CTest shows the ones that were skipped.
include(GoogleTest)
gtest_discover_tests(gpu_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
