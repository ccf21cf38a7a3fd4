#include "kernels/jit/program.h"

#include <tvm/ffi/extra/base64.h>

#include <algorithm>

#include "kernels/common/addresses.cuh"
#include "kernels/jit/epilogue_type.h"
#include "kernels/jit/loaded_kernel.h"
#include "kernels/jit/source.h"
#include "kernels/jit/tensor_map.h"
#include "plan/device.h"
#include "problem/chain.h"
#include "problem/dtype.h"
#include "settings/versions.h"
#include "support/bounded_cache.h"
#include "support/per_process.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr size_t kMostSharedCubins = 1024;

struct Cubin {
  std::string bytes;
};

// With `run_time`, the extents go there. Those of an axis that the layer lacks stay constants.
KernelConfig ConfigOf(const Problem& p, std::vector<int>* run_time) {
  const auto extent = [&](int64_t value, bool varies) {
    if (run_time == nullptr || !varies) return Concat("FixedExtent<", value, ">");
    run_time->push_back(static_cast<int>(value));
    return Concat("RunTimeExtent<", run_time->size() - 1, ">");
  };
  KernelConfig config{{{"Input", std::string(InfoOf(p.dtype).kernel_name)},
                       {"Epilogue", EpilogueType(FlatEpilogue::Of(p))},
                       {"Batch", extent(p.n, true)}},
                      {{"kChannels", p.c},
                       {"kFilters", p.k},
                       {"kGroups", p.groups},
                       {"kGroupChannels", p.c / p.groups},
                       {"kGroupFilters", p.k / p.groups},
                       {"kTaps", Product(p.filter)},
                       {"kFlip", p.flip},
                       {"kPadValue", p.pad_value},
                       {"kChannelsLast", p.layout == Layout::kChannelsLast}}};
  const std::array<const char*, 3> axes = {"Depth", "Height", "Width"};
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool varies = p.size[i] * p.OutputSize()[i] > 1;
    const std::string size = extent(p.size[i], varies);
    const Dims window = {p.filter[i], p.stride[i], p.dilation[i], p.pad_before[i]};
    config.types[axes.at(i)] = Concat("Axis<", size, ", ", extent(p.OutputSize()[i], varies), ", ",
                                      Join(window, ", "), ">");
  }
  if (HasPrologue(p)) config.types["Prologue"] = EpilogueType(FlatEpilogue::PrologueOf(p));
  const TensorDesc statistics = Describe(p, Role::kStatistics);
  config.types["Statistics"] = InfoOf(statistics.dtype).kernel_name;
  config.constants.insert(
      {{"kHasPrologue", HasPrologue(p)},
       {"kNormalizes", p.norm != Norm::kNone},
       {"kCentres", p.norm == Norm::kLayer},
       {"kEpsilonBits", FloatBits(p.epsilon)},
       {"kPadMode", static_cast<int>(p.pad_mode)},
       {"kStatisticsRows", p.statistics == Statistics::kNone ? 0 : statistics.dims[2]},
       {"kIsOutput", p.is_output}});
  for (const Problem& member : p.earlier) config.earlier.push_back(ConfigOf(member, nullptr));
  return config;
}

class LoadedLaunch {
 public:
  LoadedLaunch(const LoadedCubin& cubin, const std::string& entry, const Launch& launch,
               const Environment& gpu)
      : kernel_(cubin, entry.c_str(), launch.threads, launch.shared_bytes, gpu),
        blocks_(launch.blocks),
        maps_(launch.maps.begin(), launch.maps.end()) {
    const int64_t multiple = launch.persistent_multiple;
    if (multiple == 0) return;
    const int64_t resident = int64_t{kernel_.ResidentBlocks()} * gpu.sm_count;
    blocks_ = std::min(blocks_, std::max<int64_t>(resident / multiple, 1) * multiple);
  }

  void Run(const Operands& operands, void* packed, void* workspace, Stream stream) const {
    std::array<kernel::Addresses, kMostFusedMembers> members;
    std::array<CUtensorMap, kMostTensorMaps> maps;
    std::array<void*, kMostFusedMembers + kMostTensorMaps> arguments{};
    size_t count = 0;
    for (; count <= operands.earlier.size(); ++count) {
      members.at(count) =
          AddressesOf(count == 0 ? operands : operands.earlier[count - 1], packed, workspace);
      arguments[count] = &members[count];
    }
    for (size_t i = 0; i < maps_.size(); ++i) {
      arguments[count++] = &(maps.at(i) = maps_[i].For(operands));
    }
    kernel_.Launch(blocks_, arguments.data(), stream);
  }

 private:
  LoadedKernel kernel_;
  int64_t blocks_;
  std::vector<TensorMap> maps_;
};

class ProgramPlan : public Plan {
 public:
  ProgramPlan(std::string fingerprint, std::string cubin, const Program& program, bool prepares,
              const Environment& gpu)
      : fingerprint_(std::move(fingerprint)),
        cubin_(std::move(cubin)),
        workspace_bytes_(program.variant().workspace_bytes),
        packed_bytes_(AlignUp(program.variant().packed_bytes)),
        prepares_(prepares),
        slices_(program.slices()) {
    const Variant& variant = program.variant();
    const LoadedCubin loaded(cubin_);
    if (!program.extents().empty()) loaded.SetConstants("run_time_extents", program.extents());
    for (size_t i = 0; i < variant.launches.size(); ++i) {
      launches_.emplace_back(loaded, Program::EntryOf(variant, i), variant.launches[i], gpu);
    }
  }

  int64_t workspace_bytes() const override {
    return workspace_bytes_ + (prepares_ ? 0 : packed_bytes_);
  }
  int64_t prepared_bytes() const override { return prepares_ ? packed_bytes_ : 0; }
  bool TakesSlice(Role role) const override { return slices_[role]; }

  void Prepare(const Operands& filters, void* prepared, Stream stream) const override {
    if (prepares_) launches_[0].Run(filters, prepared, nullptr, stream);
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    for (size_t i = prepares_ ? 1 : 0; i < launches_.size(); ++i) {
      launches_[i].Run(operands, prepares_ ? operands.prepared : workspace,
                       static_cast<char*>(workspace) + (prepares_ ? 0 : packed_bytes_), stream);
    }
  }

  std::string Compiled() const override {
    return fingerprint_ + std::string(tvm::ffi::Base64Encode(tvm::ffi::Bytes(cubin_)));
  }

 private:
  std::string fingerprint_;
  std::string cubin_;
  int64_t workspace_bytes_;
  int64_t packed_bytes_;
  bool prepares_;
  PerRole<bool> slices_;
  std::vector<LoadedLaunch> launches_;
};

}  // namespace

kernel::Addresses AddressesOf(const MemberOperands& operands, void* packed, void* workspace) {
  kernel::Addresses addresses{{}, packed, workspace};
  std::copy(operands.items.begin(), operands.items.end(), addresses.operands);
  std::copy(operands.gaps.items.begin(), operands.gaps.items.end(), addresses.gaps);
  return addresses;
}

Program::Program(const Problem& problem, const Family& family, Variant variant)
    : variant_(std::move(variant)),
      source_(family.source),
      needs_wgmma_(family.instruction == Family::kWgmma),
      prepares_(problem.prepared && variant_.packed_bytes > 0) {
  const bool any_size = variant_.knobs.count(kAnySize) != 0;
  if (any_size) source_ += "#include \"kernels/common/run_time_extent.cuh\"\n";
  if (needs_wgmma_ && SizeOf(problem.dtype) == 1) {
    source_ += "#include \"kernels/ptx/wgmma_bytes.cuh\"\n";
  }
  const KernelConfig config = ConfigOf(variant_.reshaped.value_or(WithRankAtLeast(problem, 3)),
                                       any_size ? &extents_ : nullptr);
  for (size_t i = 0; i < variant_.launches.size(); ++i) {
    const Launch& launch = variant_.launches[i];
    std::vector<std::string> parameters(MemberCount(problem), "Addresses");
    parameters.resize(parameters.size() + launch.maps.size(), "TensorMap");
    source_ += EntrySource(EntryOf(variant_, i), config, launch, parameters);
  }
  if (!family.takes_slices) return;
  slices_[OutputOf(problem)] = slices_[Role::kResidual] = true;
  for (const Launch& launch : variant_.launches) {
    for (const TensorMapSpec& map : launch.maps) slices_[map.role] = true;
  }
}

std::string Program::EntryOf(const Variant& variant, size_t launch) {
  return Concat(variant.launches[launch].kernel, launch);
}

std::string Program::Compile(const Version& compute_capability) const {
  if (extents_.empty()) return CompileKernel(source_, compute_capability, needs_wgmma_);
  auto& cubins = PerProcess<BoundedCache<const Cubin>>();
  const std::string key = VersionText(compute_capability) + source_;
  if (const auto cubin = cubins.Find(key)) return cubin->bytes;
  const Cubin cubin{CompileKernel(source_, compute_capability, needs_wgmma_)};
  return cubins.Add(key, std::make_shared<const Cubin>(cubin), kMostSharedCubins)->bytes;
}

std::unique_ptr<Plan> Program::Load(const Environment& gpu, const std::string& compiled) const {
  const std::string fingerprint = Fingerprint(source_);
  std::string cubin = compiled.rfind(fingerprint, 0) == 0
                          ? std::string(tvm::ffi::Base64Decode(compiled.substr(fingerprint.size())))
                          : Compile(gpu.compute_capability);
  return std::make_unique<ProgramPlan>(fingerprint, std::move(cubin), *this, prepares_, gpu);
}

}  // namespace tvm_cudnn
