#include <fmt/ranges.h>

#include <algorithm>
#include <autograd/models/resnet.hpp>
#include <cmath>
#include <numeric>

#include "helpers.hpp"

namespace {

using ag::models::ResNet;

/// Scattered values in [-1, 1), as pytorch/resnet.py makes them.
Tensor formula(const Shape& shape, std::int64_t salt, ag::Device device) {
  Reals values(std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}));
  std::int64_t i = salt;
  for (double& value : values) {
    value = (static_cast<double>(i * i % 10007 * i % 10007) / 5003.5) - 1;
    ++i;
  }
  return ag::tensor(values, {.device = device}).view(shape);
}

std::string keys_and_shapes(const ResNet& model) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : model.state_dict()) lines.push_back(fmt::format("{} {}", key, value.shape()));
  std::ranges::sort(lines);
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string recorded_text(const std::string& name) {
  const auto bytes = pytorch().at(name).tolist<std::uint8_t>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

TEST_CASE("ResNets have torchvision's keys and shapes", "[resnet]") {
  CHECK(keys_and_shapes(ag::models::resnet18()) == recorded_text("resnet/keys18"));
  CHECK(keys_and_shapes(ag::models::resnet34()) == recorded_text("resnet/keys34"));
  CHECK(keys_and_shapes(ag::models::resnet50()) == recorded_text("resnet/keys50"));
}

DEVICE_TEST_CASE("shallow ResNets give torchvision's logits and gradients", "[resnet]") {
  const std::string name = GENERATE("basic", "bottleneck");
  ResNet model =
      name == "basic"
          ? ResNet{ResNet::Block::basic, {2, 1, 1, 1}, {.num_classes = 5}}
          : ResNet{ResNet::Block::bottleneck, {1, 2, 1, 1}, {.num_classes = 5, .groups = 2, .width_per_group = 4}};
  model.to(ag::float64);
  model.to(device);
  for (const auto& [key, parameter] : model.named_parameters()) {
    parameter.detach().copy_(formula(parameter.shape(), std::accumulate(key.begin(), key.end(), 0), device));
  }
  const ag::StateDict expected = pytorch_under("resnet/" + name + "/");
  const Tensor images = formula({3, 3, 40, 33}, 0, device);
  const Tensor logits = model(images);
  logits.backward(formula(logits.shape(), 100, device));
  CHECK(error_between(logits, expected.at("logits")) < 1e-10);
  CHECK(error_between(model.conv1.weight.grad().select(0, 0), expected.at("first filter's gradient")) < 1e-10);
  model.eval();
  CHECK(error_between(model(images), expected.at("eval logits")) < 1e-10);
}

TEST_CASE("a ResNet starts as torchvision's does", "[resnet]") {
  ag::manual_seed(0);
  const ag::StateDict state =
      ResNet{ResNet::Block::bottleneck, {1, 1, 1, 1}, {.zero_init_residual = true, .width_per_group = 8}}.state_dict();
  const auto deviation = [&](const std::string& key) { return state.at(key).pow(2).mean().sqrt().item<double>(); };
  CHECK(deviation("conv1.weight") == Approx(std::sqrt(2.0 / (64 * 49))).epsilon(0.03));
  CHECK(deviation("layer2.0.downsample.0.weight") == Approx(std::sqrt(2.0 / 512)).epsilon(0.03));
  CHECK(deviation("fc.weight") == Approx(std::sqrt(1.0 / (3 * 2048))).epsilon(0.03));
  CHECK(deviation("layer1.0.bn2.weight") == 1);
  CHECK(deviation("layer1.0.bn3.weight") == 0);
}

TEST_CASE("a ResNet refuses options that its blocks do not have", "[resnet]") {
  CHECK_REFUSED(ag::models::resnet18({.groups = 2}),
                "ResNet: expected groups 1 and width_per_group 64 for basic blocks");
  CHECK_REFUSED((ResNet{ResNet::Block::basic, {1, 0, 1, 1}}), "at least one block in each stage, got [1, 0, 1, 1]");
}
