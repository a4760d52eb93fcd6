// Written with the public API alone, as a user would write it.
#include "autograd/models/resnet.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "autograd/error.hpp"
#include "autograd/functional/pooling.hpp"
#include "autograd/math.hpp"
#include "autograd/nn/init.hpp"

namespace autograd::models {
namespace {

using Block = ResNet::Block;

std::int64_t expansion(Block block) { return block == Block::basic ? 1 : 4; }

/// A convolution that a batch norm follows, and that at stride 1 keeps the size.
nn::Conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t size, std::int64_t stride = 1,
                       std::int64_t groups = 1) {
  return {in, out, size, {.stride = stride, .padding = size / 2, .groups = groups, .bias = false}};
}

/// Convolutions, each with its batch norm, that are added to their input.
struct Residual : nn::Module {
  Residual(std::vector<nn::Conv2d> chain, std::int64_t stride, const ResNetOptions& options) : convs(std::move(chain)) {
    for (const nn::Conv2d& conv : convs) norms.emplace_back(conv.weight.size(0));
    if (options.zero_init_residual) nn::init::zeros_(norms.back().weight);
    const std::int64_t in = convs.front().weight.size(1);
    const std::int64_t out = convs.back().weight.size(0);
    if (in != out || stride != 1) downsample = nn::Sequential{convolution(in, out, 1, stride), nn::BatchNorm2d{out}};
  }

  Tensor operator()(const Tensor& x) const {
    Tensor y = x;
    for (std::size_t i = 0; i < convs.size(); ++i) y = norms[i](convs[i](i == 0 ? y : relu(y)));
    return relu(y + (downsample ? (*downsample)(x) : x));
  }

  void members(nn::Members& visit) override {
    for (std::size_t i = 0; i < convs.size(); ++i) {
      visit.module("conv" + std::to_string(i + 1), convs[i]);
      visit.module("bn" + std::to_string(i + 1), norms[i]);
    }
    visit.module("downsample", downsample);
  }

  std::vector<nn::Conv2d> convs;
  std::vector<nn::BatchNorm2d> norms;
  std::optional<nn::Sequential> downsample;  ///< For an input that has not the output's shape.
};

struct BasicBlock : Residual {
  BasicBlock(std::int64_t in, std::int64_t out, std::int64_t stride, const ResNetOptions& options)
      : Residual({convolution(in, out, 3, stride), convolution(out, out, 3)}, stride, options) {}
};

/// The stride is on the 3x3 convolution, as in torchvision ("v1.5"), and not on the first, as in the paper.
struct Bottleneck : Residual {
  Bottleneck(std::int64_t in, std::int64_t width, std::int64_t out, std::int64_t stride, const ResNetOptions& options)
      : Residual({convolution(in, width, 1), convolution(width, width, 3, stride, options.groups),
                  convolution(width, out, 1)},
                 stride, options) {}
};

}  // namespace

ResNet::ResNet(Block block, const std::array<std::int64_t, 4>& layers, const ResNetOptions& options)
    : fc(512 * expansion(block), options.num_classes) {
  if (std::ranges::min(layers) < 1) {
    throw InvalidArgument(fmt::format("ResNet: expected at least one block in each stage, got {}", layers));
  }
  if (block == Block::basic && (options.groups != 1 || options.width_per_group != 64)) {
    throw InvalidArgument(
        fmt::format("ResNet: expected groups 1 and width_per_group 64 for basic blocks, got {} and {}", options.groups,
                    options.width_per_group));
  }

  const std::array stages{&layer1, &layer2, &layer3, &layer4};
  std::int64_t in = 64;
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const std::int64_t out = (64 << stage) * expansion(block);
    for (std::int64_t i = 0; i < layers[stage]; ++i) {
      const std::int64_t stride = stage > 0 && i == 0 ? 2 : 1;
      if (block == Block::basic) {
        stages[stage]->append(BasicBlock{in, out, stride, options});
      } else {
        stages[stage]->append(
            Bottleneck{in, options.width_per_group * options.groups * (1 << stage), out, stride, options});
      }
      in = out;
    }
  }

  apply([](Module& module) {
    if (const auto* conv = dynamic_cast<nn::Conv2d*>(&module)) {
      nn::init::kaiming_normal_(conv->weight,
                                {.mode = nn::init::FanMode::fan_out, .nonlinearity = nn::init::Nonlinearity::relu});
    }
  });
}

Tensor ResNet::operator()(const Tensor& images) const {
  Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
  x = layer4(layer3(layer2(layer1(x))));
  return fc(adaptive_avg_pool2d(x, 1).flatten(1));
}

void ResNet::members(nn::Members& visit) {
  visit.module("conv1", conv1);
  visit.module("bn1", bn1);
  visit.module("layer1", layer1);
  visit.module("layer2", layer2);
  visit.module("layer3", layer3);
  visit.module("layer4", layer4);
  visit.module("fc", fc);
}

ResNet resnet18(const ResNetOptions& options) { return {Block::basic, {2, 2, 2, 2}, options}; }
ResNet resnet34(const ResNetOptions& options) { return {Block::basic, {3, 4, 6, 3}, options}; }
ResNet resnet50(const ResNetOptions& options) { return {Block::bottleneck, {3, 4, 6, 3}, options}; }
ResNet resnet101(const ResNetOptions& options) { return {Block::bottleneck, {3, 4, 23, 3}, options}; }
ResNet resnet152(const ResNetOptions& options) { return {Block::bottleneck, {3, 8, 36, 3}, options}; }

}  // namespace autograd::models
