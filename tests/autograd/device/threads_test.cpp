// Threads that share only a device, its caches and its random generator. Catch2's checks stay on the main thread.
#include <algorithm>
#include <future>
#include <latch>

#include "helpers.hpp"

namespace {

constexpr int thread_count = 8;

/// `body(i)` for each thread `i`, all started together.
template <class Body>
auto on_each_thread(const Body& body) {
  using Outcome = decltype(body(0));
  std::latch start{thread_count};
  std::vector<std::future<Outcome>> threads(thread_count);
  for (int i = 0; i < thread_count; ++i) {
    threads[i] = std::async(std::launch::async, [&, i] {
      start.arrive_and_wait();
      return body(i);
    });
  }
  std::vector<Outcome> outcomes(thread_count);
  std::ranges::transform(threads, outcomes.begin(), [](auto& thread) { return thread.get(); });
  return outcomes;
}

/// Values that depend on `number` and on no generator.
Tensor waves(const Shape& shape, int number, ag::Device device) {
  const ag::TensorOptions options{ag::float64, device};
  return (ag::arange(ag::empty(shape).numel(), options) * (0.7 + number)).sin().view(shape);
}

/// The losses of a model of its own for each `number`. A compiled step is made, replayed and dropped several times, so
/// that threads capture and destroy graphs while others do.
Tensor train(int number, ag::Device device, bool compiles) {
  nn::Sequential model{nn::Conv2d{2, 8, 3, {.bias = false}}, nn::BatchNorm2d{8}, nn::ReLU{}, nn::Flatten{},
                       nn::Linear{32, 3}};
  model.to(ag::float64);
  model.to(device);
  for (const Tensor& parameter : model.parameters()) parameter.detach().copy_(waves(parameter.shape(), number, device));
  ag::optim::SGD sgd{model.parameters(), {.lr = 0.01, .momentum = 0.9}};
  const Tensor images = waves({3, 2, 4, 4}, number + thread_count, device);
  const Tensor labels = ag::arange(3, {.device = device});
  const auto step = [&] {
    const Tensor loss = cross_entropy(model(images), labels);
    sgd.zero_grad();
    loss.backward();
    sgd.step();
    return loss.detach();
  };

  std::vector<Tensor> losses;
  for (int round = 0; round < 3; ++round) {
    auto compiled = ag::compile(step);
    for (int call = 0; call < 3; ++call) losses.push_back((compiles ? compiled() : step()).cpu());
    ag::cuda::empty_cache();
  }
  return ag::stack(losses);
}

}  // namespace

DEVICE_TEST_CASE("eight threads each train a model as one alone would", "[threads]") {
  const bool compiles = GENERATE(false, true);
  const std::vector<Tensor> losses = on_each_thread([&](int number) { return train(number, device, compiles); });
  for (int number = 0; number < thread_count; ++number) {
    CAPTURE(compiles, number);
    CHECK(error_between(losses[number], train(number, ag::Device::cpu(), false)) < 1e-9);
  }
}

DEVICE_TEST_CASE("threads never draw the same random numbers, whether their steps are compiled or not", "[threads]") {
  constexpr int draws = 100;
  ag::manual_seed(5);
  const auto draw = [&] { return ag::rand({2000}, {ag::float64, device}).sum(); };
  Reals all;
  for (const Reals& own : on_each_thread([&](int number) {
         auto compiled = ag::compile(draw);
         Reals sums(draws);
         for (double& sum : sums) sum = (number % 4 == 0 ? draw() : compiled()).item<double>();
         return sums;
       })) {
    all.insert(all.end(), own.begin(), own.end());
  }
  std::ranges::sort(all);
  CHECK(std::ranges::adjacent_find(all) == all.end());
  CHECK(integers(ag::get_rng_state(device))[1] >= thread_count * draws);
}
