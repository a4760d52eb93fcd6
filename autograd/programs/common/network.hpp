// The networks that the programs know by name.
#pragma once

#include <autograd/nn/module.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace programs {

/// Five 3x3 convolutions with batch norm and ReLU, global average pooling and a linear layer. The rest are ResNets.
constexpr std::string_view small_cnn = "cnn";
/// Two poolings halve a picture, and batch norm then needs more than one pixel if a batch is a single picture.
constexpr std::int64_t smallest_side = 8;
constexpr std::int64_t largest_side = 4096;

[[nodiscard]] bool is_model(std::string_view name);
/// All of them, with commas.
[[nodiscard]] std::string model_names();

struct Network {
  std::shared_ptr<autograd::nn::Module> module;
  std::function<autograd::Tensor(const autograd::Tensor&)> forward;
  std::string head;  ///< The name of the last layer, which gives the classes' logits.

  /// Loads every tensor, or every tensor but the last layer's. Throws autograd::FileError, which names `file`.
  void load(autograd::StateDict weights, const std::string& file, bool with_head = true) const;
};

/// New weights on the CPU. A ResNet takes three channels.
[[nodiscard]] Network make_network(std::string_view model, std::int64_t channels, std::int64_t classes);

/// The model that has these keys. Throws autograd::FileError, which names `file`, if there is none.
[[nodiscard]] std::string recognise_model(const autograd::StateDict& weights, const std::string& file);

/// The number of classes in a model's weights, or 0 if they lack its last layer.
[[nodiscard]] std::int64_t count_classes(std::string_view model, const autograd::StateDict& weights);

}  // namespace programs
