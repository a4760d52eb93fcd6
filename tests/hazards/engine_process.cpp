// What only a whole process shows of autograd: a long life, and its end.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <functional>
#include <memory>
#include <utility>

#ifdef AUTOGRAD_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#include "device/block_cache.hpp"
#include "helpers.hpp"
#include "support/note.hpp"

#ifdef __SANITIZE_ADDRESS__
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();  // NOLINT(*-reserved-identifier, *-identifier-naming)
#endif

namespace {

/// A tiny network of a convolution, a batch norm and a linear layer, with its training step.
class Learner {
 public:
  static constexpr std::int64_t batch = 8;
  static constexpr std::int64_t classes = 4;
  static Tensor random_images() { return ag::randn({batch, 8, 4, 4}); }
  static Tensor random_labels() { return ag::randint(classes, {batch}); }

  Learner(ag::Device device, bool compiled) : model_(network(device)), device_(device), compiled_(compiled) {}

  /// Trains on new copies of a batch that is on the CPU, and returns the loss.
  Tensor step(const Tensor& images, const Tensor& labels) {
    const auto copy = [&](const Tensor& x) { return device_.is_cpu() ? x.clone() : x.to(device_); };
    return compiled_ ? replay_(copy(images), copy(labels)) : eager(copy(images), copy(labels));
  }

 private:
  static nn::Sequential network(ag::Device device) {
    nn::Sequential layers{nn::Conv2d{8, 8, 3, {.bias = false}}, nn::BatchNorm2d{8}, nn::ReLU{}, nn::Flatten{},
                          nn::Linear{32, classes}};
    layers.to(device);
    return layers;
  }

  Tensor eager(const Tensor& images, const Tensor& labels) {
    Tensor loss = cross_entropy(model_(images), labels);
    optimizer_.zero_grad();
    loss.backward();
    optimizer_.step();
    return loss;
  }

  using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
  nn::Sequential model_;
  ag::Device device_;
  bool compiled_;
  ag::optim::Adam optimizer_{model_.parameters(), {.lr = 0.01}};
  ag::Compiled<Step> replay_{[this](const Tensor& images, const Tensor& labels) { return eager(images, labels); }};
};

#ifdef __SANITIZE_ADDRESS__
/// AddressSanitizer has a heap of its own, and keeps freed memory resident to catch later uses.
constexpr bool frees_memory = false;
std::int64_t heap_in_use() { return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes()); }
#else
constexpr bool frees_memory = true;
std::int64_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}
#endif

/// In bytes.
struct Usage {
  std::int64_t heap = 0;
  std::int64_t resident = 0;
  std::int64_t tensors = 0;  ///< With the blocks that are cached for them.
  std::int64_t gpu = 0;      ///< Of all processes.

  explicit Usage(ag::Device device) {
    ag::cuda::synchronize(device);
    std::int64_t size = 0;
    std::ifstream{"/proc/self/statm"} >> size >> resident;
    resident *= sysconf(_SC_PAGESIZE);
    tensors = ag::detail::block_cache(device).bytes_in_use() + ag::detail::block_cache(device).bytes_kept();
#ifdef AUTOGRAD_WITH_CUDA
    std::size_t free = 0;
    std::size_t total = 0;
    if (device.is_cuda()) REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
    gpu = static_cast<std::int64_t>(total - free);
#endif
    heap = heap_in_use();
  }
};

void check_flat_memory(ag::Device device, bool compiled, int steps) {
  ag::manual_seed(1);
  Learner learner{device, compiled};
  std::vector<std::pair<Tensor, Tensor>> batches(4);
  for (auto& batch : batches) batch = {Learner::random_images(), Learner::random_labels()};
  double loss = 0;
  double best = INFINITY;
  const auto train = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const auto& [images, labels] = batches[i % batches.size()];
      const Tensor result = learner.step(images, labels);
      if (i % 100 != 99) continue;
      loss = result.item<double>();
      best = std::min(best, loss);
    }
  };

  static_cast<void>(Usage{device});
  train(steps / 20);
  const Usage before{device};
  const auto start = std::chrono::steady_clock::now();
  train(steps);
  const Usage after{device};
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const auto change = [&](std::int64_t Usage::* field) {
    return fmt::format("{} {:+}", before.*field, after.*field - before.*field);
  };
  testing::note(fmt::format("{} {} steps on {} in {:.1f} s; bytes of heap {}, resident {}, tensors {}, GPU {}", steps,
                            compiled ? "compiled" : "eager", device, time.count(), change(&Usage::heap),
                            change(&Usage::resident), change(&Usage::tensors), change(&Usage::gpu)));

  CHECK(best < 0.1);
  CHECK(std::isfinite(loss));
  CHECK(before.heap > 0);
  CHECK(before.resident > 0);
  // The smallest block of glibc's heap is 32 bytes, so this finds one that is lost in every tenth step.
  CHECK(after.heap - before.heap < 3 * steps);
  if (frees_memory) CHECK(after.resident - before.resident < 4 << 20);
  CHECK(after.tensors == before.tensors);
  // The driver takes memory 2 MiB at a time.
  CHECK(after.gpu - before.gpu <= 2 << 20);
}

/// Made before CUDA and cuDNN start, and so destroyed after they have shut down.
std::vector<std::unique_ptr<Learner>> global_learners;

}  // namespace

TEST_CASE("1,000 training steps on the CPU leave memory flat", "[steps]") {
  check_flat_memory(ag::Device::cpu(), GENERATE(true, false), 1'000);
}

TEST_CASE("100,000 training steps leave host and GPU memory flat", "[alone][gpu]") {
  NEEDS_GPU();
  check_flat_memory(ag::Device::cuda(), GENERATE(true, false), 100'000);
}

// It passes only if the program then ends with status 0.
DEVICE_TEST_CASE("a global model, optimizer and compiled step allow a clean exit", "[exit][api_errors]") {
  Learner& learner = *global_learners.emplace_back(std::make_unique<Learner>(device, true));
  const Tensor images = Learner::random_images();
  const Tensor labels = Learner::random_labels();
  const auto first = learner.step(images, labels).item<double>();
  CHECK(learner.step(images, labels).item<double>() < first);
  learner.step(images, labels);
}

// scripts/sanitize-gpu runs this to see that its leak check can fail.
TEST_CASE("a tensor is lost on purpose", "[.][leaks][gpu]") {
  NEEDS_GPU();
  static const auto* const lost = new Tensor{ag::ones({12345}, {ag::uint8, ag::Device::cuda()})};
  CHECK(lost->sum().item<int>() == 12345);
}
