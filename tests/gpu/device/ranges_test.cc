// This executable stands in for a profiling tool, which NVTX loads and asks for its callbacks.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "accumulation.h"

namespace {

int Push(const char* name) { return std::fprintf(stderr, "[%s:", name); }
int Pop() { return std::fprintf(stderr, "]"); }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(Push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(Pop);
  return 1;
}

namespace tvm_cudnn {
namespace {

using RangesTest = GpuTest;

TEST_F(RangesTest, AToolSeesTheTuningAndEachCallUnderTheProblemsName) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, since NVTX looks only once.
  const auto call_twice = [] {
    setenv("NVTX_INJECTION64_PATH", "", 1);  // To dlopen, that is the executable.
    Accumulation sum(5, 1, {{"plan", "kernels:direct"}});
    sum.Run();
    sum.Run();
    std::_Exit(0);
  };
  const std::string range = "n=2 c=8 k=8 size=5x5 filter=1x1 [^]]*]";
  EXPECT_EXIT(call_twice(), testing::ExitedWithCode(0),
              "\\[tune " + range + "\\[" + range + "\\[" + range);
}

}  // namespace
}  // namespace tvm_cudnn
