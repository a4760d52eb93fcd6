#pragma once

#include <array>
#include <cstdint>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Moves each block of pixels into the channels of one pixel, and converts between floating-point types. With
/// (rows, columns) for `block` and (top, left) for `padding`:
///
///     y[n, (i * columns + j) * C + c, h, w] = x[n, c, h * rows + i - top, w * columns + j - left]
///
/// What lies outside x is zero, and so are any further channels of y. If y has more images than x, the batch is
/// repeated, each time `shift` columns further to the right.
struct SpaceToDepth {
  /// y's channels are a multiple of this.
  static constexpr int pack = 8;

  std::array<int, 2> block{};
  std::array<int, 2> padding{};
  int shift = 0;
  const void* x = nullptr;
  Type x_type{};
  std::array<std::int64_t, 4> x_sizes{};  ///< (N, C, H, W)
  std::array<std::int64_t, 4> x_strides{};
  void* y = nullptr;  ///< Packed, channels-last and aligned to 16 bytes.
  Type y_type{};
  std::array<std::int64_t, 4> y_sizes{};

  /// Where one channel of one column of y comes from, in whichever row.
  struct Source {
    std::int64_t offset;  ///< In row 0 of x; -1 if it is all zeros.
    int row;              ///< Of x, for row 0 of y.
  };

  [[nodiscard]] KERNELS_PORTABLE Source source(std::int64_t image, int column, int channel) const {
    const auto channels = static_cast<int>(x_sizes[1]);
    const int i = channel / channels / block[1];
    const int j = channel / channels % block[1];
    const std::int64_t from = (std::int64_t{column} * block[1]) + j - padding[1] - (image / x_sizes[0] * shift);
    const std::int64_t offset =
        (image % x_sizes[0] * x_strides[0]) + (channel % channels * x_strides[1]) + (from * x_strides[3]);
    return {i < block[0] && from >= 0 && from < x_sizes[3] ? offset : -1, i - padding[0]};
  }

  /// The row of x for a row of y. It is negative outside x.
  [[nodiscard]] KERNELS_PORTABLE int row_of(const Source& source, int row) const {
    const int from = (row * block[0]) + source.row;
    return source.offset >= 0 && from < x_sizes[2] ? from : -1;
  }

  /// The element of x, of type `T`, for a row of y.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE T read(const Source& source, int row) const {
    const int from = row_of(source, row);
    return from >= 0 ? static_cast<const T*>(x)[source.offset + (from * x_strides[2])] : T{};
  }
};

void launch(const SpaceToDepth& args, const Queue& queue);

}  // namespace kernels
