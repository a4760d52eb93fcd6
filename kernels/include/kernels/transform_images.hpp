#pragma once

#include <array>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Pad with black, take `height` by `width` from a random place, perhaps mirror that, and scale and shift each channel.
struct ImageRule {
  static constexpr int most_channels = 4;

  int padding = 0;
  int height = 0;
  int width = 0;
  bool flips = false;
  std::array<float, most_channels> scale{};
  std::array<float, most_channels> shift{};

  friend bool operator==(const ImageRule&, const ImageRule&) = default;
};

/// Applies the rule to `count` pictures of bytes, and writes packed (count, height, width, channels) reals at an
/// aligned address. One result has fewer than 2^31 elements.
struct TransformImages {
  ImageRule rule{};
  const std::uint8_t* source = nullptr;
  std::array<std::int64_t, 4> strides{};  ///< Of the source's pictures, channels, rows and columns.
  int channels = 0;
  int source_height = 0;
  int source_width = 0;
  std::int64_t count = 0;
  const std::int64_t* seeds = nullptr;  ///< Random bits for each result, of which the lowest 49 are used.
  const std::int64_t* rows = nullptr;   ///< The source picture of each result; null to take them in order.
  void* output = nullptr;
  Type type{};

  /// Where one result lies in its source picture.
  struct Window {
    const std::uint8_t* picture;
    int top;
    int first_column;
    int direction;
  };

  [[nodiscard]] KERNELS_PORTABLE int image_elements() const { return rule.height * rule.width * channels; }

  [[nodiscard]] KERNELS_PORTABLE Window window(std::int64_t image) const {
    const auto bits = static_cast<std::uint64_t>(seeds[image]);
    const int top = offset(bits, source_height, rule.height);
    const int left = offset(bits >> 24U, source_width, rule.width);
    const bool mirrored = rule.flips && ((bits >> 48U) & 1U) != 0;
    return {source + ((rows != nullptr ? rows[image] : image) * strides[0]), top,
            mirrored ? left + rule.width - 1 : left, mirrored ? -1 : 1};
  }

  /// The first channel of the source pixel for (y, x) of a result, or null in the padding.
  [[nodiscard]] KERNELS_PORTABLE const std::uint8_t* pixel(const Window& window, int y, int x) const {
    const int row = window.top + y;
    const int column = window.first_column + (x * window.direction);
    const bool inside = row >= 0 && row < source_height && column >= 0 && column < source_width;
    return inside ? window.picture + (row * strides[2]) + (column * strides[3]) : nullptr;
  }

  [[nodiscard]] KERNELS_PORTABLE float value(const std::uint8_t* pixel, int channel) const {
    const float level = pixel != nullptr ? static_cast<float>(pixel[channel * strides[1]]) : 0.0F;
    return (level * rule.scale[channel]) + rule.shift[channel];
  }

 private:
  /// A start for `taken` pixels among `present` and their padding, from the lowest 24 `bits`.
  [[nodiscard]] KERNELS_PORTABLE int offset(std::uint64_t bits, int present, int taken) const {
    const int choices = present + (2 * rule.padding) - taken + 1;
    return static_cast<int>(((bits & 0xffffffU) * choices) >> 24U) - rule.padding;
  }
};

void launch(const TransformImages& args, const Queue& queue);

}  // namespace kernels
