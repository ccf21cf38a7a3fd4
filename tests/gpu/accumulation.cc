#include "accumulation.h"

#include <random>
#include <thread>

#include "support/text.h"

namespace tvm_cudnn {

Accumulation::Array::Array(int64_t count, unsigned seed) : host(count) {
  std::mt19937 random(seed);
  for (float& value : host) value = static_cast<float>(random() % 7) - 3;
  const size_t bytes = count * sizeof(float);
  memory = Make<DeviceMemory>("cudaMalloc", [&](void** made) { return cudaMalloc(made, bytes); });
  CheckStatus(cudaMemcpy(memory.get(), host.data(), bytes, cudaMemcpyHostToDevice), "upload");
}

Accumulation::Accumulation(int64_t side, unsigned seed, SettingValues settings, Filter filter)
    : side_(side),
      taps_(filter == Filter::kPointwise ? 1 : 3),
      dilation_(filter == Filter::kDilated ? 2 : 1),
      depth_(filter == Filter::kDepthwise ? 1 : kChannels),
      settings_(std::move(settings)),
      spec_(Concat("layout=NHWC epilogue=residual dilation=", dilation_,
                   " pad=", taps_ / 2 * dilation_, " groups=", kChannels / depth_)),
      x_(2 * side * side * kChannels, seed),
      w_(kChannels * taps_ * taps_ * depth_, seed + 1),
      y_(2 * side * side * kChannels, seed + 2),
      partial_calls_(2 * side * side) {
  settings_.insert({{"plan_store", "off"}, {"runtime_fusion", "false"}});
  CheckStatus(cudaDeviceSynchronize(), "upload");
}

void Accumulation::Call(std::array<int64_t, 4> shape, cudaStream_t stream) {
  std::array<int64_t, 4> filter = {kChannels, taps_, taps_, depth_};
  const auto tensor = [](const Array& array, std::array<int64_t, 4>& axes) {
    return DLTensor{array.memory.get(), kGpu, 4, {kDLFloat, 32, 1}, axes.data(), nullptr, 0};
  };
  const DLTensor x = tensor(x_, shape);
  const DLTensor w = tensor(w_, filter);
  const DLTensor y = tensor(y_, shape);
  if (prepares_ && !prepared_) prepared_.emplace(w, stream);
  Forward(spec_, {&x, prepared_ ? prepared_->tensor() : &w, &y, &y}, stream);
}

void Accumulation::Run(std::optional<cudaStream_t> stream) {
  const ScopedSettings scope(settings_);
  Enqueue(stream.value_or(stream_.get()));
}

void Accumulation::EnqueuePointwise(int64_t height, int64_t width) {
  ++partial_calls_.at(height * width - 1);
  Call({1, height, width, kChannels}, stream());
}

GraphExec Accumulation::Capture() {
  CheckStatus(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal), "begin");
  try {
    Run();
  } catch (...) {
    EndCapture(stream());  // Or every later test would fail too.
    throw;
  }
  return EndCapture(stream());
}

void Accumulation::Replay(const GraphExec& graph) const {
  CheckStatus(cudaGraphLaunch(graph.get(), stream()), "replay");
}

float Accumulation::SumAt(int64_t pixel, int64_t k) const {
  float sum = 0;
  for (int64_t tap = 0; tap < taps_ * taps_; ++tap) {
    const int64_t down = (tap / taps_ - taps_ / 2) * dilation_;
    const int64_t right = (tap % taps_ - taps_ / 2) * dilation_;
    const int64_t row = pixel / side_ % side_ + down;
    const int64_t column = pixel % side_ + right;
    if (row < 0 || row >= side_ || column < 0 || column >= side_) continue;
    const float* x = &x_.host[(pixel + down * side_ + right) * kChannels + k / depth_ * depth_];
    const float* w = &w_.host[(k * taps_ * taps_ + tap) * depth_];
    for (int64_t c = 0; c < depth_; ++c) sum += x[c] * w[c];
  }
  return sum;
}

testing::AssertionResult Accumulation::HasRun(int times) const {
  const std::vector<float> y = Peek(stream());
  for (int64_t pixel = 2 * side_ * side_ - 1; pixel >= 0; --pixel) {
    times += partial_calls_[pixel];
    for (int64_t k = 0, i = pixel * kChannels; k < kChannels; ++k, ++i) {
      const float expected = y_.host[i] + static_cast<float>(times) * SumAt(pixel, k);
      if (y[i] == expected) continue;
      return testing::AssertionFailure()
             << "y[" << i << "] is " << y[i] << ", not " << expected << ", for side " << side_
             << " under " << testing::PrintToString(settings_);
    }
  }
  return testing::AssertionSuccess();
}

std::vector<float> Accumulation::Peek(cudaStream_t stream) const {
  std::vector<float> y(y_.host.size());
  CheckStatus(cudaMemcpyAsync(y.data(), y_.memory.get(), y.size() * sizeof(float),
                              cudaMemcpyDeviceToHost, stream),
              "download");
  CheckStatus(cudaStreamSynchronize(stream), "download");
  return y;
}

// It opens by itself in the end, so that a call that waits for it fails a test and hangs none.
Gate::Gate(cudaStream_t stream) {
  const auto wait = [](void* opened) {
    const std::unique_ptr<std::future<void>> owned(static_cast<std::future<void>*>(opened));
    owned->wait_for(std::chrono::seconds(25));
  };
  CheckStatus(cudaLaunchHostFunc(stream, wait, new std::future<void>(shut_->get_future())), "gate");
}

void Gate::Open() {
  if (shut_) shut_->set_value();
  shut_.reset();
}

GraphExec EndCapture(cudaStream_t stream) {
  const auto graph =
      Make<Graph>("end", [&](cudaGraph_t* made) { return cudaStreamEndCapture(stream, made); });
  return Make<GraphExec>("instantiate", cudaGraphInstantiateWithFlags, graph.get(), 0);
}

CudaDevice& RealDevice() { return static_cast<CudaDevice&>(PlannerFor(kGpu).device()); }

bool ScratchCanBeReleased() {
  for (int attempt = 0; attempt < 100; ++attempt) {
    ReleaseMemory();
    if (RealDevice().workspace_memory().reserved_bytes() == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return false;
}

}  // namespace tvm_cudnn
