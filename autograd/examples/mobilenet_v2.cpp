// MobileNetV2 learns to tell upright stripes from level ones, and saves weights that torchvision's mobilenet_v2 loads.
// Usage: mobilenet_v2 [STEPS]
#include <fmt/format.h>

#include <autograd/autograd.hpp>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>

#include "mobilenet_v2.hpp"

namespace ag = autograd;
namespace nn = autograd::nn;

namespace {

// Noisy stripes of any phase: upright for label 0, and level for label 1.
ag::Tensor stripes(const ag::Tensor& labels, std::int64_t side) {
  const ag::Device device = labels.device();
  const std::int64_t count = labels.size(0);
  const ag::Tensor places = ag::arange(side, {.device = device});
  const ag::Tensor across = ag::where(labels.view({count, 1, 1, 1}) == 0, places, places.view({side, 1}));
  const ag::Tensor phase = 6.28 * ag::rand({count, 1, 1, 1}, {.device = device});
  return (across + phase).sin() + 0.1 * ag::randn({count, 3, side, side}, {.device = device});
}

void train(int steps) {
  const ag::Device device = ag::default_device();
  ag::manual_seed(0);
  mobilenet::MobileNetV2 model;
  model.to(device);
  fmt::print("{}", nn::summary(model, {.depth = 1}));
  ag::optim::Adam adam{model.parameters()};
  ag::optim::CosineAnnealingLR schedule{adam, steps};

  auto step = ag::compile([&](const ag::Tensor& images, const ag::Tensor& labels) {
    const ag::Tensor loss = ag::cross_entropy(model(images), labels);
    adam.zero_grad();
    loss.backward();
    adam.step();
    return loss;
  });
  fmt::print("training on {}\n", device);
  const ag::Tensor labels = ag::remainder(ag::arange(16, {.device = device}), 2);
  for (int i = 1; i <= steps; ++i) {
    fmt::print("step {}: loss {:.4f}\n", i, step(stripes(labels, 32), labels).item<float>());
    schedule.step();
  }
  ag::save(model.state_dict(), "mobilenet_v2.safetensors");
}

}  // namespace

int main(int argc, char** argv) try { train(argc > 1 ? std::stoi(argv[1]) : 40); } catch (const std::exception& error) {
  fmt::print(stderr, "mobilenet_v2: {}\n", error.what());
  return 1;
}
