/// @file
/// An input is floating-point and (N, C, ...) or (C, ...), with one to three spatial dimensions in any order in memory.
/// Results are channels-last in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "autograd/functional/sizes.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// The options of max pooling.
template <std::size_t Rank>
struct MaxPoolOptions {
  OptionalSizes<Rank> stride{};  ///< The kernel size by default.
  Sizes<Rank> padding = 0;       ///< At most half the kernel size.
  Sizes<Rank> dilation = 1;
  bool ceil_mode = false;  ///< Keep a last window that runs over the end.
};

using MaxPool1dOptions = MaxPoolOptions<1>;  ///< For `max_pool1d`.
using MaxPool2dOptions = MaxPoolOptions<2>;  ///< For `max_pool2d`.
using MaxPool3dOptions = MaxPoolOptions<3>;  ///< For `max_pool3d`.

/// @name Max pooling
/// The maximum of each window. NaN propagates, and of equal values the first gets the gradient.
/// @{
[[nodiscard]] Tensor max_pool1d(const Tensor& input, Size1 kernel_size, const MaxPool1dOptions& options = {});
[[nodiscard]] Tensor max_pool2d(const Tensor& input, Size2 kernel_size, const MaxPool2dOptions& options = {});
[[nodiscard]] Tensor max_pool3d(const Tensor& input, Size3 kernel_size, const MaxPool3dOptions& options = {});
/// @}

/// The options of average pooling.
template <std::size_t Rank>
struct AvgPoolOptions {
  OptionalSizes<Rank> stride{};  ///< The kernel size by default.
  Sizes<Rank> padding = 0;       ///< At most half the kernel size.
  bool ceil_mode = false;        ///< Keep a last window that runs over the end.
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override{};
};

using AvgPool1dOptions = AvgPoolOptions<1>;  ///< For `avg_pool1d`.
using AvgPool2dOptions = AvgPoolOptions<2>;  ///< For `avg_pool2d`.
using AvgPool3dOptions = AvgPoolOptions<3>;  ///< For `avg_pool3d`.

/// @name Average pooling
/// The mean of each window.
/// @{
[[nodiscard]] Tensor avg_pool1d(const Tensor& input, Size1 kernel_size, const AvgPool1dOptions& options = {});
[[nodiscard]] Tensor avg_pool2d(const Tensor& input, Size2 kernel_size, const AvgPool2dOptions& options = {});
[[nodiscard]] Tensor avg_pool3d(const Tensor& input, Size3 kernel_size, const AvgPool3dOptions& options = {});
/// @}

/// @name Adaptive pooling
/// The maximum or the mean over a grid of `output_size` cells, which overlap where they do not divide the input evenly.
/// @{
[[nodiscard]] Tensor adaptive_max_pool1d(const Tensor& input, Size1 output_size);
[[nodiscard]] Tensor adaptive_max_pool2d(const Tensor& input, Size2 output_size);
[[nodiscard]] Tensor adaptive_max_pool3d(const Tensor& input, Size3 output_size);
[[nodiscard]] Tensor adaptive_avg_pool1d(const Tensor& input, Size1 output_size);
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& input, Size2 output_size);
[[nodiscard]] Tensor adaptive_avg_pool3d(const Tensor& input, Size3 output_size);
/// @}

}  // namespace autograd
