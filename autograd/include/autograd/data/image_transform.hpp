#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "autograd/io/image_size.hpp"
#include "autograd/tensor.hpp"

namespace autograd::data {

/// Turns a batch of uint8 pictures (N, C, H, W), of at most four channels, into a network's input. It is one kernel on
/// their device, which does what the fields say in their order. The result is channels-last.
struct ImageTransform {
  std::int64_t padding = 0;                ///< Black pixels added on each side.
  std::optional<ImageSize> random_crop{};  ///< The size of a part taken from a random place.
  bool random_flip = false;                ///< Mirror half of the pictures left to right.
  /// A pixel becomes (pixel / 255 - mean) / std. Each has one value, or one for each channel.
  std::vector<double> mean{0};
  std::vector<double> std{1};
  DType dtype = float32;

  /// Draws its choices from the device's random numbers, if it has any to make. It works inside `compile`.
  [[nodiscard]] Tensor operator()(const Tensor& images) const;
};

}  // namespace autograd::data
