#include "kernels/jit/program.h"

#include <tvm/ffi/extra/base64.h>

#include <algorithm>
#include <cstring>

#include "kernels/common/addresses.cuh"
#include "kernels/jit/loaded_kernel.h"
#include "kernels/jit/source.h"
#include "kernels/jit/tensor_map.h"
#include "problem/dtype.h"
#include "problem/flat_epilogue.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

std::string EpilogueType(const Problem& problem) {
  const FlatEpilogue epilogue = FlatEpilogue::Of(problem);
  std::string text = Concat("FixedEpilogue<", InfoOf(epilogue.out_dtype).kernel_name);
  for (int i = 0; i < epilogue.step_count; ++i) {
    const FlatEpilogue::FlatStep& step = epilogue.steps.at(i);
    const auto kind = static_cast<int>(step.kind);
    uint32_t bits = 0;
    const auto number = static_cast<float>(step.value);
    std::memcpy(&bits, &number, sizeof(bits));
    text += step.has_operand ? Concat(", TensorStep<", kind, ", ", static_cast<int>(step.role),
                                      ", ", InfoOf(step.dtype).kernel_name, ">")
                             : Concat(", NumberStep<", kind, ", ", bits, "u>");
  }
  return text + ">";
}

KernelConfig ConfigOf(const Problem& p) {
  KernelConfig config{
      {{"Input", std::string(InfoOf(p.dtype).kernel_name)}, {"Epilogue", EpilogueType(p)}},
      {{"kBatch", p.n},
       {"kChannels", p.c},
       {"kFilters", p.k},
       {"kGroups", p.groups},
       {"kGroupChannels", p.c / p.groups},
       {"kGroupFilters", p.k / p.groups},
       {"kTaps", Product(p.filter)},
       {"kFlip", p.flip},
       {"kChannelsLast", p.layout == Layout::kChannelsLast}}};
  const std::array<const char*, 3> axes = {"Depth", "Height", "Width"};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dims values = {p.size[i],   p.OutputSize()[i], p.filter[i],
                         p.stride[i], p.dilation[i],     p.pad_before[i]};
    config.types[axes.at(i)] = Concat("Axis<", Join(values, ", "), ">");
  }
  return config;
}

class LoadedLaunch {
 public:
  LoadedLaunch(const std::string& cubin, const std::string& entry, const Launch& launch,
               const Environment& gpu)
      : kernel_(cubin, entry.c_str(), launch.threads, launch.shared_bytes, gpu),
        blocks_(launch.blocks),
        maps_(launch.maps.begin(), launch.maps.end()) {
    const int64_t multiple = launch.persistent_multiple;
    if (multiple == 0) return;
    const int64_t resident = int64_t{kernel_.ResidentBlocks()} * gpu.sm_count;
    blocks_ = std::min(blocks_, std::max<int64_t>(resident / multiple, 1) * multiple);
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const {
    kernel::Addresses addresses{{}, workspace};
    std::copy(operands.items.begin(), operands.items.end(), addresses.operands);
    std::array<CUtensorMap, kMostTensorMaps> maps;
    for (size_t i = 0; i < maps_.size(); ++i) maps.at(i) = maps_[i].For(operands);
    std::array<void*, 1 + kMostTensorMaps> arguments = {&addresses, &maps[0], &maps[1]};
    kernel_.Launch(blocks_, arguments.data(), stream);
  }

 private:
  LoadedKernel kernel_;
  int64_t blocks_;
  std::vector<TensorMap> maps_;
};

class ProgramPlan : public Plan {
 public:
  ProgramPlan(std::string fingerprint, std::string cubin, const Variant& variant,
              const Environment& gpu)
      : fingerprint_(std::move(fingerprint)),
        cubin_(std::move(cubin)),
        workspace_bytes_(variant.workspace_bytes) {
    for (size_t i = 0; i < variant.launches.size(); ++i) {
      launches_.emplace_back(cubin_, Program::EntryOf(variant, i), variant.launches[i], gpu);
    }
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    for (const LoadedLaunch& launch : launches_) launch.Run(operands, workspace, stream);
  }

  std::string Compiled() const override {
    return fingerprint_ + std::string(tvm::ffi::Base64Encode(tvm::ffi::Bytes(cubin_)));
  }

 private:
  std::string fingerprint_;
  std::string cubin_;
  int64_t workspace_bytes_;
  std::vector<LoadedLaunch> launches_;
};

}  // namespace

Program::Program(const Problem& problem, const Family& family, Variant variant)
    : variant_(std::move(variant)),
      source_(family.source),
      needs_wgmma_(family.instruction == Family::kWgmma) {
  const KernelConfig config = ConfigOf(variant_.reshaped.value_or(WithRankAtLeast(problem, 3)));
  for (size_t i = 0; i < variant_.launches.size(); ++i) {
    const Launch& launch = variant_.launches[i];
    std::vector<std::string> parameters = {"Addresses"};
    parameters.resize(1 + launch.maps.size(), "TensorMap");
    source_ += EntrySource(EntryOf(variant_, i), config, launch, parameters);
  }
}

std::string Program::EntryOf(const Variant& variant, size_t launch) {
  return Concat(variant.launches[launch].kernel, launch);
}

std::string Program::Compile(const Version& compute_capability) const {
  return CompileKernel(source_, compute_capability, needs_wgmma_);
}

std::unique_ptr<Plan> Program::Load(const Environment& gpu, const std::string& compiled) const {
  const std::string fingerprint = Fingerprint(source_);
  std::string cubin = compiled.rfind(fingerprint, 0) == 0
                          ? std::string(tvm::ffi::Base64Decode(compiled.substr(fingerprint.size())))
                          : Compile(gpu.compute_capability);
  return std::make_unique<ProgramPlan>(fingerprint, std::move(cubin), variant_, gpu);
}

}  // namespace tvm_cudnn
