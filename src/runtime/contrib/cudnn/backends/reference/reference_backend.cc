#include "backends/reference/reference_backend.h"

#include <algorithm>

#include "problem/dtype.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

constexpr std::string_view kEngine = "float64";

// Calls `body(i, offset)` for element i of the filter as [tap][input channel of the group][k], an
// order in which the innermost loop runs along k.
template <typename Body>
void ForEachWeight(const Problem& problem, InterruptPoll& poll, const Body& body) {
  const TensorDesc w = Describe(problem, Role::kW);
  const int64_t taps = Product(problem.filter);
  int64_t i = 0;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t start = (problem.flip ? taps - 1 - tap : tap) * w.strides.back();
    for (int64_t c = 0; c < w.dims[1]; ++c) {
      for (int64_t k = 0; k < problem.k; ++k) {
        body(i++, start + c * w.strides[1] + k * w.strides[0]);
      }
      poll.After(problem.k);
    }
  }
}

// Calls `body(i, offset)` for element i of one image as [pixel][channel].
template <typename Body>
void ForEachInImage(const TensorDesc& tensor, int64_t n, InterruptPoll& poll, const Body& body) {
  const int64_t pixels = Product({tensor.dims.begin() + 2, tensor.dims.end()});
  int64_t i = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const int64_t start = n * tensor.strides[0] + pixel * tensor.strides.back();
    for (int64_t c = 0; c < tensor.dims[1]; ++c) body(i++, start + c * tensor.strides[1]);
    poll.After(tensor.dims[1]);
  }
}

class ReferencePlan : public Plan {
 public:
  explicit ReferencePlan(Problem problem) : problem_(WithoutStrides(std::move(problem))) {}

  int64_t workspace_bytes() const override { return 0; }

  void Run(const Operands& operands, void* /*workspace*/, Stream /*stream*/) const override {
    const Problem& p = problem_;
    const FlatEpilogue epilogue = FlatEpilogue::Of(p);
    PerRole<std::vector<double>> values;  // The filter, and one image of x and of y.
    values[Role::kX].resize(Product(p.size) * p.c);
    values[Role::kW].resize(Describe(p, Role::kW).elements());
    values[Role::kY].resize(Product(p.OutputSize()) * p.k);
    const auto begin = [&](Role role) {
      return [&, role, dtype = Describe(p, role).dtype](int64_t i, int64_t offset) {
        values[role][i] = role == epilogue.output ? 0 : Load(dtype, operands[role], offset);
      };
    };
    const auto finish = [&](int64_t i, int64_t offset) {
      FinishOnHost(epilogue, operands, values[epilogue.output][i], offset);
    };
    InterruptPoll poll;
    ForEachWeight(p, poll, begin(Role::kW));
    for (int64_t n = 0; n < p.n; ++n) {
      for (const Role role : {Role::kX, Role::kY}) {
        ForEachInImage(Describe(p, role), n, poll, begin(role));
      }
      AddImage(values[Role::kX].data(), values[Role::kW].data(), values[Role::kY].data(), poll);
      if (epilogue.output != Role::kW) {
        ForEachInImage(Describe(p, epilogue.output), n, poll, finish);
      }
    }
    if (epilogue.output == Role::kW) ForEachWeight(p, poll, finish);
  }

 private:
  // The pixel under a tap of the filter, or nothing in the padding.
  std::optional<int64_t> PixelAt(const Dims& position, const Dims& tap) const {
    const Problem& p = problem_;
    int64_t pixel = 0;
    for (size_t axis = 0; axis < p.rank(); ++axis) {
      const int64_t at =
          position[axis] * p.stride[axis] + tap[axis] * p.dilation[axis] - p.pad_before[axis];
      if (at < 0 || at >= p.size[axis]) return std::nullopt;
      pixel = pixel * p.size[axis] + at;
    }
    return pixel;
  }

  // Every pass visits the same triples of x, w and y, and adds to one the product of the others.
  void AddImage(double* x, double* w, double* y, InterruptPoll& poll) const {
    const Problem& p = problem_;
    const Dims output_size = p.OutputSize();
    Dims position(p.rank(), 0);
    Dims tap(p.rank(), 0);
    std::vector<double> padding(p.c, static_cast<double>(p.pad_value));
    do {
      double* weights = w;
      do {
        const auto pixel = PixelAt(position, tap);
        if (pixel || p.pad_value != 0) {
          AddTap(pixel ? x + *pixel * p.c : padding.data(), weights, y);
        }
        weights += p.c / p.groups * p.k;
        poll.After(p.c / p.groups * p.k);
      } while (Advance(tap, p.filter));
      y += p.k;
    } while (Advance(position, output_size));
  }

  void AddTap(double* x, double* w, double* y) const {
    const Problem& p = problem_;
    const int64_t inputs = p.c / p.groups;
    const int64_t outputs = p.k / p.groups;
    for (int64_t group = 0; group < p.groups; ++group) {
      double* const ys = y + group * outputs;
      for (int64_t c = 0; c < inputs; ++c) {
        double* const ws = w + c * p.k + group * outputs;
        double value = x[group * inputs + c];
        if (p.pass == Pass::kForward) {
          for (int64_t k = 0; k < outputs; ++k) ys[k] += value * ws[k];
        } else if (p.pass == Pass::kBackwardFilter) {
          for (int64_t k = 0; k < outputs; ++k) ws[k] += value * ys[k];
        } else {
          for (int64_t k = 0; k < outputs; ++k) value += ws[k] * ys[k];
          x[group * inputs + c] = value;
        }
      }
    }
  }

  Problem problem_;
};

}  // namespace

std::optional<std::string> ReferenceBackend::Refusal(const Problem& /*problem*/) const {
  return std::nullopt;
}

std::vector<Offer> ReferenceBackend::List(const Problem& problem, const Query& /*query*/) const {
  const PlanId id{name(), std::string(kEngine)};
  return {{id, Inspect(problem, id)}};
}

Traits ReferenceBackend::Inspect(const Problem& /*problem*/, const PlanId& id) const {
  if (id.engine != kEngine) throw RuntimeError(Concat("its only engine is ", kEngine));
  Traits traits;
  traits.is_reference = true;
  return traits;
}

std::unique_ptr<Plan> ReferenceBackend::Build(const Problem& problem, const PlanId& /*id*/,
                                              const std::string& /*compiled*/) const {
  return std::make_unique<ReferencePlan>(problem);
}

void FinishOnHost(const FlatEpilogue& epilogue, const Operands& operands, double sum,
                  int64_t offset) {
  for (int i = 0; i < epilogue.step_count; ++i) {
    const FlatEpilogue::FlatStep& step = epilogue.steps.at(i);
    const int64_t row = epilogue.per_sample ? offset / epilogue.sample_elements : 0;
    const int64_t index =
        step.role == Role::kResidual
            ? offset
            : row * epilogue.channels + offset / epilogue.channel_stride % epilogue.channels;
    sum = ApplyStep(step.kind, sum,
                    step.has_operand ? Load(step.dtype, operands[step.role], index) : step.value);
  }
  StoreValue(epilogue.out_dtype, operands[epilogue.output], offset, sum);
}

}  // namespace tvm_cudnn
