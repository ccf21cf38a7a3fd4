#include "settings/variables.h"

#include <unistd.h>

#include <algorithm>

#include "support/text.h"
#include "tvm_cudnn/settings.h"

namespace tvm_cudnn {
namespace {

constexpr std::string_view kPrefix = "TVM_CUDNN_";

bool IsReadByTests(const std::string& variable) {
  return variable == "TVM_CUDNN_REQUIRE_GPU" || variable.rfind("TVM_CUDNN_TEST_", 0) == 0;
}

// The share of the two names' letters that lie outside their longest common subsequence. Unlike
// the edit distance, it does not take a shortened name for an unrelated short one.
double Difference(std::string_view a, std::string_view b) {
  std::vector<int> common(b.size() + 1, 0);
  for (const char letter : a) {
    const std::vector<int> before = common;
    for (size_t i = 0; i < b.size(); ++i) {
      common[i + 1] = letter == b[i] ? before[i] + 1 : std::max(common[i], before[i + 1]);
    }
  }
  return 1 - 2.0 * common.back() / static_cast<double>(a.size() + b.size());
}

}  // namespace

std::map<std::string, std::string> MisspeltVariables() {
  std::vector<std::string> names;
  for (const SettingInfo& setting : DescribeSettings()) names.push_back(Upper(setting.name));
  std::map<std::string, std::string> misspelt;
  for (char** item = environ; item != nullptr && *item != nullptr; ++item) {
    const std::string_view assignment = *item;
    const std::string variable(assignment.substr(0, assignment.find('=')));
    if (Upper(variable).rfind(kPrefix, 0) != 0 || IsReadByTests(variable)) continue;
    const std::string name = Upper(variable.substr(kPrefix.size()));
    const auto closer = [&](const std::string& a, const std::string& b) {
      return Difference(name, a) < Difference(name, b);
    };
    const std::string nearest =
        Concat(kPrefix, *std::min_element(names.begin(), names.end(), closer));
    if (nearest != variable) misspelt[variable] = nearest;
  }
  return misspelt;
}

}  // namespace tvm_cudnn
