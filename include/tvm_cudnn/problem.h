#ifndef TVM_CUDNN_PROBLEM_H_
#define TVM_CUDNN_PROBLEM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tvm_cudnn/pad_mode.h"
#include "tvm_cudnn/role.h"
#include "tvm_cudnn/step_kind.h"

namespace tvm_cudnn {

using Dims = std::vector<int64_t>;

enum class DType { kFloat32, kFloat16, kBFloat16, kInt8, kInt32, kFloat64, kUInt8, kFloat8 };
enum class Pass { kForward, kBackwardData, kBackwardFilter };
enum class Layout { kChannelsFirst, kChannelsLast };

/// A second output, with the mean of each sample's channel of the result, or also its variance.
enum class Statistics { kNone, kMean, kVariance };

/// Over each pixel's channels. Only a layer norm takes their mean away.
enum class Norm { kNone, kLayer, kRms };

/// One step of an epilogue. `value` is its number, such as leaky_relu's slope, or a scale that
/// needs no operand.
struct Step {
  StepKind kind;
  std::optional<double> value = std::nullopt;
};

template <typename T>
struct PerRole {
  constexpr T& operator[](Role role) { return items[static_cast<size_t>(role)]; }
  constexpr const T& operator[](Role role) const { return items[static_cast<size_t>(role)]; }

  std::array<T, kRoleCount> items{};
};

/// No plan needs more alignment than this, in bytes.
inline constexpr int kFullAlignment = 16;

/// How an operand lies in memory. The default is dense and fully aligned.
struct Format {
  std::optional<DType> dtype;  // Epilogue operands only. Unset: the type that suits the output.
  Dims strides = {};           // In elements, channels first. Empty: dense in the problem's layout.
  int alignment = kFullAlignment;
};

/// Everything that the choice of a plan depends on. `c` and `size` describe x, and `k` describes y,
/// in every pass. `dtype` is the type of the pass's two inputs, except that uint8 takes an int8
/// filter. The epilogue applies to its output. A transposed convolution is a backward_data pass.
struct Problem {
  /// Reads a line such as "n=1 c=8 k=8 size=9x9 filter=3x3". Throws ValueError or TypeError.
  static Problem Parse(std::string_view text);
  std::string ToString() const;

  /// Throws ValueError or TypeError unless the fields describe a convolution.
  void Validate() const;

  size_t rank() const { return size.size(); }
  Dims OutputSize() const;
  bool IsDepthwise() const { return groups > 1 && groups == c; }

  int64_t n = 1;
  int64_t c = 1;
  int64_t k = 1;
  int64_t groups = 1;
  Dims size;
  Dims filter;
  Dims stride;
  Dims dilation;
  Dims pad_before;
  Dims pad_after;
  Layout layout = Layout::kChannelsFirst;
  DType dtype = DType::kFloat32;
  DType out_dtype = DType::kFloat32;
  DType accumulate = DType::kFloat32;
  std::vector<Step> epilogue;
  Pass pass = Pass::kForward;
  bool flip = false;      // True convolution, as opposed to cross-correlation.
  bool in_place = false;  // The residual is the output itself.
  PerRole<Format> formats;
  bool prepared = false;  // The filter's values are fixed, so a plan may pack them once.
  int64_t pad_value = 0;  // What the padding of an integer x holds: its zero point.

  std::vector<Step> prologue;  // Applies to the first input, before its padding.
  bool per_sample = false;     // Whether the prologue's operands differ from sample to sample.
  Statistics statistics = Statistics::kNone;

  /// The last member of a chain holds the others, and stands for the whole. See Chain.
  std::vector<Problem> earlier;
  /// How many members back x and the residual are made. Before the first member stands the chain's
  /// input. With 0, the residual is an operand of the call.
  int x_from = 1;
  int residual_from = 0;
  bool is_output = false;  // Whether the caller gets an earlier member's result too.

  Norm norm = Norm::kNone;  // It comes before the prologue's steps.
  double epsilon = 1e-5;
  PadMode pad_mode = PadMode::kZeros;

  /// These two follow the epilogue, and change the shape of y but not OutputSize. A shuffle has a
  /// factor for each axis, or none. It spreads a pixel's channels over a block of that many pixels.
  Dims shuffle;
  /// The side of a max pool's window, over the last two axes.
  int64_t pool = 1;
  int64_t pool_stride = 1;
  int64_t pool_pad_before = 0;
  int64_t pool_pad_after = 0;
};

/// Forward convolutions that read each other's results. It goes wherever a Problem does.
struct Chain : Problem {
  /// Reads problems with "|" between them. Throws ValueError or TypeError, which name the member.
  static Chain Parse(std::string_view text) { return {Problem::Parse(text)}; }
};

inline bool operator==(const Problem& a, const Problem& b) { return a.ToString() == b.ToString(); }
inline bool operator!=(const Problem& a, const Problem& b) { return !(a == b); }

/// A line of a workload file.
struct Layer {
  std::string name;
  int64_t count = 1;
  Problem problem;
};

/// `origin` names the text in errors.
std::vector<Layer> ParseWorkload(std::string_view text, std::string_view origin);
std::vector<Layer> ReadWorkload(const std::string& path);

}  // namespace tvm_cudnn

#endif  // TVM_CUDNN_PROBLEM_H_
