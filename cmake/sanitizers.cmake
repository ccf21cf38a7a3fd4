# `address` brings UndefinedBehaviorSanitizer too, and the coverage that guides libFuzzer.
if(TVM_CUDNN_CUDA OR TVM_CUDNN_PYTHON OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "TVM_CUDNN_SANITIZER needs Clang, with TVM_CUDNN_CUDA and TVM_CUDNN_PYTHON off")
endif()
if(TVM_CUDNN_SANITIZER STREQUAL "address")
  set(sanitizers address,undefined)
elseif(TVM_CUDNN_SANITIZER STREQUAL "thread")
  set(sanitizers thread)
else()
  message(FATAL_ERROR "TVM_CUDNN_SANITIZER must be address or thread, not '${TVM_CUDNN_SANITIZER}'")
endif()
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer
  -gline-tables-only)
add_link_options(-fsanitize=${sanitizers})
# The tests spend most of their time in these loops.
file(GLOB loops ${SOURCES}/backends/reference/*.cc ${SOURCES}/verify/*.cc
  ${SOURCES}/problem/dtype.cc ${SOURCES}/problem/strided.cc)
set_source_files_properties(${loops} PROPERTIES
  COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# Clang links a sanitizer's runtime into the executable, so the library leaves it undefined.
list(REMOVE_ITEM EXPORTS -Wl,--no-undefined)
