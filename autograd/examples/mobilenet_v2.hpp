// MobileNetV2, with torchvision's layers and state_dict keys.
#pragma once

#include <array>
#include <autograd/autograd.hpp>
#include <cstdint>

namespace mobilenet {

namespace ag = autograd;
namespace nn = autograd::nn;

inline nn::Sequential conv_norm_relu6(std::int64_t in, std::int64_t out, std::int64_t kernel_size,
                                      std::int64_t stride = 1, std::int64_t groups = 1) {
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

  explicit MobileNetV2(std::int64_t num_classes = 1000, double dropout = 0.2)
      : classifier{nn::Dropout{dropout}, nn::Linear{1280, num_classes}} {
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

}  // namespace mobilenet
