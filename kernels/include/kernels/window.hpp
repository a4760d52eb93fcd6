// The geometry that pooling and resampling share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/number.hpp"

namespace kernels {

/// The integers in [first, end).
struct Interval {
  int first;
  int end;
};

/// How a window slides along one dimension. All sizes are below 2^29. The default is a dimension that is absent.
struct Window {
  int input = 1;
  int output = 1;
  int size = 1;  ///< The taps of a window; if adaptive, no fewer than any has.
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  bool adaptive = false;  ///< Each output covers its share of the input, rounded outwards.

  /// Where tap 0 of output `at` falls in the input; below 0 it is padding.
  [[nodiscard]] KERNELS_PORTABLE int start(int at) const {
    return adaptive ? static_cast<int>(std::int64_t{at} * input / output) : (at * stride) - padding;
  }

  /// The taps of output `at` that fall inside the input.
  [[nodiscard]] KERNELS_PORTABLE Interval taps(int at) const {
    const int from = start(at);
    if (adaptive) return {0, static_cast<int>(ceil_div(std::int64_t{at + 1} * input, output)) - from};
    const auto within = [&](int length) { return dilation == 1 ? length : (length + dilation - 1) / dilation; };
    return {within(std::max(-from, 0)), std::min(size, within(input - from))};
  }

  /// The outputs whose windows span `position`.
  [[nodiscard]] KERNELS_PORTABLE Interval over(int position) const {
    if (adaptive) {
      return {static_cast<int>(std::int64_t{position} * output / input),
              static_cast<int>(ceil_div(std::int64_t{position + 1} * output, input))};
    }
    const int beyond = position + padding - ((size - 1) * dilation);
    return {beyond <= 0 ? 0 : (beyond + stride - 1) / stride, std::min(((position + padding) / stride) + 1, output)};
  }

  friend bool operator==(const Window&, const Window&) = default;
};

/// The coordinates of a pixel in its image: depth, row and column.
using Pixel = std::array<int, 3>;

/// The pixels of one image, numbered in row-major order.
struct Grid {
  int depth;
  int rows;
  int columns;

  [[nodiscard]] KERNELS_PORTABLE std::int64_t count() const { return std::int64_t{depth} * rows * columns; }
  [[nodiscard]] KERNELS_PORTABLE std::int64_t index(int k, int i, int j) const {
    return (((std::int64_t{k} * rows) + i) * columns) + j;
  }
  [[nodiscard]] KERNELS_PORTABLE Pixel pixel(std::int64_t index) const {
    const std::int64_t line = index / columns;
    return {static_cast<int>(line / rows), static_cast<int>(line % rows), static_cast<int>(index % columns)};
  }
};

/// The sizes of a pooling or a resampling of packed channels-last images.
struct Pooling {
  Type type{};
  std::int64_t batch = 0;
  std::int64_t channels = 0;
  std::array<Window, 3> windows{};  ///< Along depth, rows and columns.

  [[nodiscard]] KERNELS_PORTABLE Grid input() const { return {windows[0].input, windows[1].input, windows[2].input}; }
  [[nodiscard]] KERNELS_PORTABLE Grid output() const {
    return {windows[0].output, windows[1].output, windows[2].output};
  }
  /// The taps of one window.
  [[nodiscard]] KERNELS_PORTABLE Grid taps() const { return {windows[0].size, windows[1].size, windows[2].size}; }

  friend bool operator==(const Pooling&, const Pooling&) = default;
};

}  // namespace kernels
