// ConvNeXt-T, with torchvision's layers and state_dict keys.
#pragma once

#include <autograd/autograd.hpp>
#include <cstdint>

namespace bench::convnext {

namespace ag = autograd;
namespace nn = autograd::nn;

/// A layer norm over the channels of images.
struct LayerNorm2d : nn::LayerNorm {
  explicit LayerNorm2d(std::int64_t channels) : nn::LayerNorm(channels, {.eps = 1e-6}) {}
  ag::Tensor operator()(const ag::Tensor& x) const {
    return nn::LayerNorm::operator()(x.permute({0, 2, 3, 1})).permute({0, 3, 1, 2});
  }
};

struct Block : nn::Module {
  Block(std::int64_t width, double drop)
      : layer_scale(ag::full({width, 1, 1}, 1e-6, {.requires_grad = true})),
        depthwise(width, width, 7, {.padding = 3, .groups = width}),
        norm(width, {.eps = 1e-6}),
        up(width, 4 * width),
        down(4 * width, width),
        survival(1 - drop) {}

  ag::Tensor operator()(const ag::Tensor& x) const {
    ag::Tensor y = layer_scale * down(gelu(up(norm(depthwise(x).permute({0, 2, 3, 1}))))).permute({0, 3, 1, 2});
    if (is_training() && survival < 1)
      y = y * (ag::empty({x.size(0), 1, 1, 1}, {y.dtype(), y.device()}).bernoulli_(survival) / survival);
    return y + x;
  }

  void members(nn::Members& visit) override {
    visit.parameter("layer_scale", layer_scale);
    visit.module("block.0", depthwise);
    visit.module("block.2", norm);
    visit.module("block.3", up);
    visit.module("block.5", down);
  }

  ag::Tensor layer_scale;
  nn::Conv2d depthwise;
  nn::LayerNorm norm;
  nn::Linear up;
  nn::Linear down;
  double survival;
};

struct Tiny : nn::Module {
  explicit Tiny(double stochastic_depth_prob) {
    features.append(nn::Sequential{nn::Conv2d{3, 96, 4, {.stride = 4}}, LayerNorm2d{96}});
    int earlier_blocks = 0;
    for (std::int64_t width = 96; width <= 768; width *= 2) {
      nn::Sequential stage;
      for (int i = 0; i < (width == 384 ? 9 : 3); ++i)
        stage.append(Block{width, stochastic_depth_prob * earlier_blocks++ / 17});
      features.append(std::move(stage));
      if (width < 768)
        features.append(nn::Sequential{LayerNorm2d{width}, nn::Conv2d{width, 2 * width, 2, {.stride = 2}}});
    }
  }

  ag::Tensor operator()(const ag::Tensor& x) const { return classifier(adaptive_avg_pool2d(features(x), 1)); }

  void members(nn::Members& visit) override {
    visit.module("features", features);
    visit.module("classifier", classifier);
  }

  nn::Sequential features;
  nn::Sequential classifier{LayerNorm2d{768}, nn::Flatten{}, nn::Linear{768, 1000}};
};

}  // namespace bench::convnext
