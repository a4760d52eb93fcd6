#pragma once

#include <cmath>

#include "kernels/space_to_depth.hpp"

namespace kernels {

/// Widened filters have taps of weight zero that the real ones lack, and these make a NaN of an input that is not
/// finite. This works out each NaN of y = conv(x, w) + bias + z again without them. All arrays are packed and
/// channels-last, and of the filters' `y_type`.
struct MendConvolution {
  SpaceToDepth filters;  ///< What made w. Its `x` is not read, and its `y` is w.
  std::array<std::int64_t, 2> stride{}, padding{}, dilation{};
  bool relu = false;
  const void* x = nullptr;
  std::array<std::int64_t, 4> x_sizes{};
  const void* bias = nullptr;  ///< It may be null, and so may `z`.
  const void* z = nullptr;
  void* y = nullptr;
  std::array<std::int64_t, 4> y_sizes{};

  [[nodiscard]] KERNELS_PORTABLE std::int64_t pixels() const { return y_sizes[0] * y_sizes[2] * y_sizes[3]; }

  /// Such an input leaves no channel of a pixel finite, so the first tells. After a ReLU, the first of each copy does.
  template <class T>
  [[nodiscard]] KERNELS_PORTABLE bool is_suspect(std::int64_t pixel) const {
    bool found = false;
    for (std::int64_t k = 0; k < y_sizes[1]; k += relu ? filters.x_sizes[0] : y_sizes[1])
      found |= !std::isfinite(at<T>(y, (pixel * y_sizes[1]) + k));
    return found;
  }

  template <class T>
  KERNELS_PORTABLE void mend(std::int64_t pixel, std::int64_t k) const {
    const std::int64_t index = (pixel * y_sizes[1]) + k;
    if (!is_nan(at<T>(y, index))) return;
    const auto [count, channels, rows, columns] = filters.y_sizes;
    const std::int64_t image = pixel / (y_sizes[2] * y_sizes[3]);
    Wide<T> sum = (bias != nullptr ? at<T>(bias, k) : 0) + (z != nullptr ? at<T>(z, index) : 0);
    for (int tap = 0; tap < rows * columns && !is_nan(sum); ++tap) {
      const auto r = static_cast<int>(tap / columns), s = static_cast<int>(tap % columns);
      const std::int64_t row = (pixel / y_sizes[3] % y_sizes[2] * stride[0]) - padding[0] + (r * dilation[0]);
      const std::int64_t column = (pixel % y_sizes[3] * stride[1]) - padding[1] + (s * dilation[1]);
      if (row < 0 || row >= x_sizes[2] || column < 0 || column >= x_sizes[3]) continue;
      const std::int64_t input = ((((image * x_sizes[2]) + row) * x_sizes[3]) + column) * channels;
      for (int c = 0; c < channels; ++c) {
        if (filters.row_of(filters.source(k, s, c), r) >= 0)
          sum += at<T>(x, input + c) * at<T>(filters.y, (((k * rows * columns) + tap) * channels) + c);
      }
    }
    static_cast<T*>(y)[index] = convert<T>(relu && sum < 0 ? 0 : sum);
  }

  template <class T>
  [[nodiscard]] KERNELS_PORTABLE static Wide<T> at(const void* array, std::int64_t index) {
    return convert<Wide<T>>(static_cast<const T*>(array)[index]);
  }
};

void launch(const MendConvolution& args, const Queue& queue);

}  // namespace kernels
