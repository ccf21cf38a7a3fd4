#include "emulated_plan.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "emulated_launch.h"
#include "plan/device.h"
#include "problem/chain.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

// Few enough that a persistent block takes several tiles.
constexpr int64_t kPersistentRounds = 2;

void* Build(const Program& program, size_t members) {
  static int count = 0;
  const auto stem = std::filesystem::temp_directory_path() /
                    Concat("tvm-cudnn-emulated-", getpid(), "-", ++count);
  const std::string source = stem.string() + ".cc";
  const std::string library = stem.string() + ".so";
  {
    std::ofstream file(source);
    file << "#include \"emulator.h\"\n" << program.source();
    for (size_t i = 0; i < program.variant().launches.size(); ++i) {
      file << "extern \"C\" [[gnu::visibility(\"default\")]] void Launch" << i
           << "(const tvm_cudnn::EmulatedLaunch& at) { tvm_cudnn::kernel::"
           << Program::EntryOf(program.variant(), i) << "(at.addresses[0]";
      for (size_t j = 1; j < members; ++j) file << ", at.addresses[" << j << "]";
      for (size_t j = 0; j < program.variant().launches[i].maps.size(); ++j) {
        file << ", at.maps[" << j << "]";
      }
      file << "); }\n";
    }
  }
  const int status =
      std::system(Concat(EMULATOR_COMMAND " '", source, "' -o '", library, "'").c_str());
  void* handle = status == 0 ? dlopen(library.c_str(), RTLD_NOW) : nullptr;
  std::filesystem::remove(source);
  std::filesystem::remove(library);
  if (handle == nullptr) throw RuntimeError("the kernel does not build for the CPU");
  return handle;
}

EmulatedLaunch::TensorMap MapOf(const TensorMapSpec& spec, const Operands& operands) {
  EmulatedLaunch::TensorMap map{static_cast<const char*>(operands.At({spec.member, spec.role})),
                                static_cast<int>(spec.dims.size()),
                                static_cast<int>(spec.element_bytes)};
  for (const auto& [from, to] : {std::pair{&spec.dims, &map.dims[0]},
                                 {&spec.byte_strides, map.byte_strides},
                                 {&spec.box, map.box},
                                 {&spec.lower, map.lower},
                                 {&spec.upper, map.upper},
                                 {&spec.steps, map.steps}}) {
    std::copy(from->begin(), from->end(), to);
  }
  return map;
}

class EmulatedPlan : public Plan {
 public:
  EmulatedPlan(Problem problem, const Program& program)
      : problem_(std::move(problem)),
        variant_(program.variant()),
        slices_(program.slices()),
        library_(Build(program, MemberCount(problem_)), dlclose) {
    std::copy(program.extents().begin(), program.extents().end(),
              static_cast<int*>(dlsym(library_.get(), "run_time_extents")));
  }

  int64_t workspace_bytes() const override {
    return AlignUp(variant_.packed_bytes) + variant_.workspace_bytes;
  }
  bool TakesSlice(Role role) const override { return slices_[role]; }

  void Run(const Operands& operands, void* workspace, Stream /*stream*/) const override {
    EmulatedLaunch call{};
    const auto range = [](void* data, int64_t bytes) {
      return EmulatedLaunch::Range{static_cast<char*>(data), static_cast<char*>(data) + bytes};
    };
    char* const rest = static_cast<char*>(workspace) + AlignUp(variant_.packed_bytes);
    for (size_t i = 0; i < MemberCount(problem_); ++i) {
      call.addresses[i] = AddressesOf(i == 0 ? operands : operands.Of(i - 1), workspace, rest);
    }
    EmulatedLaunch::Range* next = call.ranges;
    *next++ = range(workspace, workspace_bytes());
    for (const Operand operand : OperandsOf(problem_)) {
      TensorDesc tensor = Describe(problem_, operand);
      tensor.dims[1] += operands.gaps[operand.role];
      *next++ = range(operands.At(operand), tensor.dense_bytes());
    }
    const auto emulate =
        reinterpret_cast<const char* (*)(EmulatedLaunch*, void*)>(dlsym(library_.get(), "Emulate"));
    for (size_t i = 0; i < variant_.launches.size(); ++i) {
      const Launch& launch = variant_.launches[i];
      const int64_t most = launch.persistent_multiple * kPersistentRounds;
      call.blocks = most > 0 ? std::min(launch.blocks, most) : launch.blocks;
      call.is_first = i == 0;
      call.threads = launch.threads;
      call.shared_bytes = launch.shared_bytes;
      for (size_t j = 0; j < launch.maps.size(); ++j) {
        call.maps[j] = MapOf(launch.maps[j].WithGap(operands.gaps[launch.maps[j].role]), operands);
      }
      if (const char* fault = emulate(&call, dlsym(library_.get(), Concat("Launch", i).c_str()))) {
        throw RuntimeError(fault);
      }
    }
  }

 private:
  Problem problem_;
  Variant variant_;
  PerRole<bool> slices_;
  std::shared_ptr<void> library_;
};

}  // namespace

std::unique_ptr<Plan> Emulated(const Problem& problem, const Program& program) {
  return std::make_unique<EmulatedPlan>(problem, program);
}

}  // namespace tvm_cudnn
