#pragma once

#include <array>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Moves each block of pixels into the channels of one pixel, and converts between floating-point types:
///
///     y[n, (i * block[1] + j) * C + c, row, column] = x[n, c, row * block[0] + i - padding[0], column * block[1] + j -
///     padding[1]]
///
/// What lies outside x is zero, and so are any further channels of y.
struct SpaceToDepth {
  /// y's channels are a multiple of this.
  static constexpr int least_width = 4;

  std::array<int, 2> block{};
  std::array<int, 2> padding{};
  const void* x = nullptr;
  Type x_type{};
  std::array<std::int64_t, 4> x_sizes{};  ///< (N, C, H, W)
  std::array<std::int64_t, 4> x_strides{};
  void* y = nullptr;  ///< Packed, channels-last and aligned to 16 bytes.
  Type y_type{};
  std::array<std::int64_t, 4> y_sizes{};

  [[nodiscard]] std::int64_t count() const { return y_sizes[0] * y_sizes[1] * y_sizes[2] * y_sizes[3]; }

  /// The offsets in x of `Width` channels of one pixel of y, from its element `first`; -1 for a zero.
  template <int Width>
  [[nodiscard]] KERNELS_PORTABLE std::array<std::int64_t, Width> sources(std::int64_t first) const {
    const std::int64_t pixel = first / y_sizes[1];
    const std::int64_t line = pixel / y_sizes[3];
    const std::int64_t image = line / y_sizes[2] * x_strides[0];
    const auto top = static_cast<int>(line % y_sizes[2] * block[0]) - padding[0];
    const auto left = static_cast<int>(pixel % y_sizes[3] * block[1]) - padding[1];
    const auto channels = static_cast<int>(x_sizes[1]);
    const auto channel = static_cast<int>(first % y_sizes[1]);
    int c = channel % channels;
    int j = channel / channels % block[1];
    int i = channel / channels / block[1];
    std::array<std::int64_t, Width> offsets{};
    for (int lane = 0; lane < Width; ++lane) {
      const int row = top + i;
      const int column = left + j;
      const bool inside = i < block[0] && row >= 0 && row < x_sizes[2] && column >= 0 && column < x_sizes[3];
      offsets[lane] = inside ? image + (c * x_strides[1]) + (row * x_strides[2]) + (column * x_strides[3]) : -1;
      if (++c < channels) continue;
      c = 0;
      if (++j < block[1]) continue;
      j = 0;
      ++i;
    }
    return offsets;
  }
};

void launch(const SpaceToDepth& args, const Queue& queue);

}  // namespace kernels
