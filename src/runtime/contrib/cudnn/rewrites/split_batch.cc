#include "rewrites/split_batch.h"

#include <algorithm>
#include <numeric>

#include "plan/wrapped_plan.h"
#include "problem/dtype.h"
#include "support/ceil_div.h"

namespace tvm_cudnn {
namespace {

constexpr int64_t kMostWholeBytes = int64_t{1} << 30;
constexpr int64_t kMostPartBytes = kMostWholeBytes / 2;
constexpr int64_t kMostUsefulParts = 1024;

// The bytes of one image, for each operand that has a batch.
PerRole<int64_t> ImageBytes(const Problem& problem) {
  PerRole<int64_t> bytes;
  for (const Role role : RolesOf(problem)) {
    if (role == Role::kW || IsPerChannel(role)) continue;
    bytes[role] = Describe(problem, role).dense_bytes() / problem.n;
  }
  return bytes;
}

// Parts start at multiples of this many images, so that they stay fully aligned.
int64_t Granule(const Problem& problem) {
  int64_t alignment = kFullAlignment;
  for (const int64_t bytes : ImageBytes(problem).items) alignment = std::gcd(alignment, bytes);
  return kFullAlignment / alignment;
}

// Where the batch does not divide, parts overlap, and a few images are computed twice.
bool MayOverlap(const Problem& problem) {
  return problem.pass != Pass::kBackwardFilter && !problem.in_place;
}

std::optional<int64_t> PartSize(const Problem& problem) {
  const auto each = ImageBytes(problem).items;
  const int64_t bytes = std::accumulate(each.begin(), each.end(), int64_t{0});
  const int64_t n = problem.n;
  if (n <= kMostImages && n * bytes <= kMostWholeBytes) return std::nullopt;
  const int64_t granule = Granule(problem);
  const int64_t most = std::clamp(kMostPartBytes / bytes, granule, kMostImages - 2 * granule);
  const int64_t fewest_parts = std::max<int64_t>(2, CeilDiv(n, most));
  if (MayOverlap(problem)) {
    const int64_t granules = CeilDiv(n / granule, fewest_parts);
    const int64_t size = granules * granule + n % granule;
    return size < n ? std::optional(size) : std::nullopt;
  }
  for (int64_t parts = fewest_parts; parts <= kMostUsefulParts; ++parts) {
    if (n % (parts * granule) == 0) return n / parts;
  }
  return std::nullopt;
}

class SplitPlan : public WrappedPlan {
 public:
  SplitPlan(const Problem& problem, const Problem& part, std::shared_ptr<const Plan> inner,
            Device& device)
      : WrappedPlan(std::move(inner), 0),
        image_bytes_(ImageBytes(problem)),
        last_start_(problem.n - part.n),
        step_(part.n - part.n % Granule(problem)),
        device_(device) {
    if (problem.pass != Pass::kBackwardFilter) return;
    Problem adding = part;
    adding.epilogue = {{StepKind::kResidual}};
    add_ = FlatEpilogue::Of(adding);
    gradient_bytes_ = AlignUp(Describe(part, Role::kW).dense_bytes());
    own_bytes_ = 2 * gradient_bytes_;
    out_dtype_ = problem.out_dtype;
  }

  void Run(const Operands& operands, void* workspace, Stream stream) const override {
    char* const total = static_cast<char*>(workspace);
    char* const addend = total + gradient_bytes_;
    for (int64_t start = 0;; start = std::min(start + step_, last_start_)) {
      Operands part = operands;
      for (size_t i = 0; i < kRoleCount; ++i) {
        part.items[i] = static_cast<char*>(operands.items[i]) + start * image_bytes_.items[i];
      }
      if (add_) part[Role::kW] = start == 0 ? total : addend;
      RunInner(part, workspace, stream);
      if (add_ && start > 0) {
        Add(addend, total, start == last_start_ ? operands[Role::kW] : total, stream);
      }
      if (start == last_start_) return;
    }
  }

 private:
  void Add(const void* addend, void* total, void* target, Stream stream) const {
    FlatEpilogue add = *add_;
    if (target != total) add.out_dtype = out_dtype_;
    Operands operands;
    operands[Role::kResidual] = total;
    operands[Role::kW] = target;
    device_.ApplyEpilogue(add, {add_->out_dtype, addend}, operands, stream);
  }

  PerRole<int64_t> image_bytes_;
  int64_t last_start_;
  int64_t step_;
  Device& device_;
  // The parts of a filter's gradient are added up in the accumulator's type.
  std::optional<FlatEpilogue> add_;
  int64_t gradient_bytes_ = 0;
  DType out_dtype_ = DType::kFloat32;
};

}  // namespace

std::optional<Problem> SplitBatch::Apply(const Problem& problem) const {
  const bool adds_parts = problem.pass == Pass::kBackwardFilter;
  const std::optional<int64_t> size = PartSize(problem);
  if (!size || (adds_parts && IsInteger(problem.dtype))) return std::nullopt;
  Problem part = WithoutStrides(problem);
  part.n = *size;
  if (adds_parts) part.out_dtype = DefaultAccumulator(problem.dtype);
  return part;
}

std::unique_ptr<Plan> SplitBatch::Wrap(const Problem& problem, std::shared_ptr<const Plan> inner,
                                       Device& device) const {
  return std::make_unique<SplitPlan>(problem, Apply(problem).value(), std::move(inner), device);
}

}  // namespace tvm_cudnn
