// MobileNetV2, with torchvision's layers and state_dict keys. It learns to tell upright stripes from level ones,
// and saves weights that torchvision's mobilenet_v2 loads.
// Usage: mobilenet_v2 [STEPS]
#include <fmt/format.h>

#include <array>
#include <autograd/autograd.hpp>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>

namespace ag = autograd;
namespace nn = autograd::nn;

namespace {

nn::Sequential conv_norm_relu6(std::int64_t in, std::int64_t out, std::int64_t kernel_size, std::int64_t stride = 1,
                               std::int64_t groups = 1) {
  return {
      nn::Conv2d{in, out, kernel_size, {.stride = stride, .padding = kernel_size / 2, .groups = groups, .bias = false}},
      nn::BatchNorm2d{out}, nn::ReLU6{}};
}

// Widens, filters each channel by itself, and narrows again.
struct InvertedResidual : nn::Module {
  nn::Sequential conv;
  bool residual;

  InvertedResidual(std::int64_t in, std::int64_t out, std::int64_t stride, std::int64_t expansion)
      : residual{stride == 1 && in == out} {
    const std::int64_t hidden = in * expansion;
    if (expansion != 1) conv.append(conv_norm_relu6(in, hidden, 1));
    conv.append(conv_norm_relu6(hidden, hidden, 3, stride, hidden));
    conv.append(nn::Conv2d{hidden, out, 1, {.bias = false}});
    conv.append(nn::BatchNorm2d{out});
  }

  ag::Tensor operator()(const ag::Tensor& x) const { return residual ? x + conv(x) : conv(x); }

  void members(nn::Members& visit) override { visit.module("conv", conv); }
};

struct Stage {
  std::int64_t expansion, channels, blocks, stride;
};
constexpr std::array<Stage, 7> stages{
    {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}}};

struct MobileNetV2 : nn::Module {
  nn::Sequential features;
  nn::Sequential classifier;

  explicit MobileNetV2(std::int64_t num_classes = 1000) : classifier{nn::Dropout{0.2}, nn::Linear{1280, num_classes}} {
    std::int64_t in = 32;
    features.append(conv_norm_relu6(3, in, 3, 2));
    for (const Stage& stage : stages) {
      for (std::int64_t block = 0; block < stage.blocks; ++block) {
        features.append(InvertedResidual{in, stage.channels, block == 0 ? stage.stride : 1, stage.expansion});
        in = stage.channels;
      }
    }
    features.append(conv_norm_relu6(in, 1280, 1));

    apply([](nn::Module& module) {
      if (auto* conv = dynamic_cast<nn::Conv2d*>(&module)) {
        nn::init::kaiming_normal_(conv->weight, {.mode = nn::init::FanMode::fan_out});
      } else if (auto* linear = dynamic_cast<nn::Linear*>(&module)) {
        nn::init::normal_(linear->weight, {.std = 0.01});
        nn::init::zeros_(linear->bias);
      }
    });
  }

  ag::Tensor operator()(const ag::Tensor& x) const {
    return classifier(ag::adaptive_avg_pool2d(features(x), 1).flatten(1));
  }

  void members(nn::Members& visit) override {
    visit.module("features", features);
    visit.module("classifier", classifier);
  }
};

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
  MobileNetV2 model;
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
