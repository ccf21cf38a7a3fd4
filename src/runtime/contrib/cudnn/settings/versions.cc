#include "settings/versions.h"

#include <algorithm>

#include "support/text.h"

namespace tvm_cudnn {

Version FirstVersionWith(Feature feature) {
  static constexpr std::array<std::pair<Feature, Version>, 5> kGates = {{
      {Feature::kTensorOps, {7, 0, 1}},
      {Feature::kUnguardedWinogradNonfused, {7, 0, 0}},
      {Feature::kGraphBackend, {8, 2, 0}},
      {Feature::kRuntimeFusion, {8, 4, 0}},
      {Feature::kLargeTensors, {9, 3, 0}},
  }};
  return std::find_if(kGates.begin(), kGates.end(),
                      [&](const auto& gate) { return gate.first == feature; })
      ->second;
}

std::string VersionText(const Version& version) { return Join(version, "."); }

Version ParseVersion(std::string_view text, int rest) {
  const std::vector<std::string> parts = Split(text, '.');
  Version version = {rest, rest, rest};
  for (size_t i = 0; i < parts.size(); ++i) {
    const int64_t part = ParseInteger(parts[i]);
    if (i >= version.size() || part < 0 || part > 999) {
      throw ValueError(Quote(text) + " is not a version such as 9.1.0");
    }
    version.at(i) = static_cast<int>(part);
  }
  return version;
}

Version UnpackVersion(int64_t packed) {
  const int64_t per_major = packed < 90000 ? 1000 : 10000;
  return {static_cast<int>(packed / per_major), static_cast<int>(packed % per_major / 100),
          static_cast<int>(packed % 100)};
}

}  // namespace tvm_cudnn
