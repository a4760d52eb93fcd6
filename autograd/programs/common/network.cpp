#include "network.hpp"

#include <algorithm>
#include <array>
#include <autograd/error.hpp>
#include <autograd/models/resnet.hpp>
#include <autograd/nn/activations.hpp>
#include <autograd/nn/pooling.hpp>
#include <autograd/nn/shape.hpp>

namespace programs {
namespace {

namespace ag = autograd;
namespace nn = autograd::nn;

struct ResNetKind {
  std::string_view name;
  ag::models::ResNet (*make)(const ag::models::ResNetOptions&);
  std::string_view last_of_third_stage;
};

/// Each before those whose keys it includes.
constexpr std::array<ResNetKind, 5> resnets{{{"resnet152", ag::models::resnet152, "layer3.35.conv3.weight"},
                                             {"resnet101", ag::models::resnet101, "layer3.22.conv3.weight"},
                                             {"resnet50", ag::models::resnet50, "layer3.5.conv3.weight"},
                                             {"resnet34", ag::models::resnet34, "layer3.5.conv2.weight"},
                                             {"resnet18", ag::models::resnet18, "layer3.1.conv2.weight"}}};

std::string head_of(std::string_view model) { return model == small_cnn ? "19" : "fc"; }

nn::Sequential make_small_cnn(std::int64_t channels, std::int64_t classes) {
  nn::Sequential model;
  const auto add_unit = [&](std::int64_t in, std::int64_t out) {
    model.append(nn::Conv2d{in, out, 3, {.padding = 1, .bias = false}});
    model.append(nn::BatchNorm2d{out});
    model.append(nn::ReLU{});
  };
  add_unit(channels, 32);
  add_unit(32, 32);
  model.append(nn::MaxPool2d{2});
  add_unit(32, 64);
  add_unit(64, 64);
  model.append(nn::MaxPool2d{2});
  add_unit(64, 128);
  model.append(nn::AdaptiveAvgPool2d{1});
  model.append(nn::Flatten{});
  model.append(nn::Linear{128, classes});
  return model;
}

template <class Model>
Network wrap(Model model, std::string_view name) {
  const auto shared = std::make_shared<Model>(std::move(model));
  return {shared, [shared](const ag::Tensor& images) { return (*shared)(images); }, head_of(name)};
}

}  // namespace

bool is_model(std::string_view name) {
  return name == small_cnn || std::ranges::count(resnets, name, &ResNetKind::name) > 0;
}

std::string model_names() {
  std::string names;
  for (const ResNetKind& kind : resnets) names = fmt::format(", {}{}", kind.name, names);
  return std::string{small_cnn} + names;
}

Network make_network(std::string_view model, std::int64_t channels, std::int64_t classes) {
  if (model == small_cnn) return wrap(make_small_cnn(channels, classes), model);
  const auto* const kind = std::ranges::find(resnets, model, &ResNetKind::name);
  if (kind == resnets.end()) throw ag::Error(fmt::format("the model '{}' is not one of {}", model, model_names()));
  return wrap(kind->make({.num_classes = classes}), model);
}

void Network::load(ag::StateDict weights, const std::string& file, bool with_head) const {
  for (const auto& [key, fresh] : module->state_dict()) {
    // PyTorch, too, takes weights from before it counted batches.
    const bool is_absent_count = key.ends_with(".num_batches_tracked") && !weights.contains(key);
    if (is_absent_count || (!with_head && key.starts_with(head + '.'))) weights.insert_or_assign(key, fresh);
  }
  try {
    module->load_state_dict(weights);
  } catch (const ag::InvalidArgument& error) {
    throw ag::FileError(fmt::format("'{}' does not fit the model: {}", file, error.what()));
  }
}

std::string recognise_model(const ag::StateDict& weights, const std::string& file) {
  for (const ResNetKind& kind : resnets) {
    if (weights.contains(kind.last_of_third_stage)) return std::string{kind.name};
  }
  throw ag::FileError(fmt::format("'{}' does not name its model, and its keys{} are not those of torchvision's ResNets",
                                  file, weights.empty() ? "" : fmt::format(", such as '{}',", weights.begin()->first)));
}

std::int64_t count_classes(std::string_view model, const ag::StateDict& weights) {
  const std::string key = head_of(model) + ".bias";
  return weights.contains(key) ? weights.at(key).numel() : 0;
}

}  // namespace programs
