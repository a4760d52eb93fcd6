// The functions of torch.nn.functional. Images are (N, C, H, W) whatever their order in memory, and results are
// channels-last in memory.
#pragma once

#include <cstdint>
#include <optional>

#include "autograd/tensor.hpp"

namespace autograd {

/// A height and a width, as in `{3, 5}`, or one number for both.
struct Size2 {
  constexpr Size2(std::int64_t both) noexcept : height(both), width(both) {}
  constexpr Size2(std::int64_t rows, std::int64_t columns) noexcept : height(rows), width(columns) {}

  std::int64_t height;
  std::int64_t width;
};

/// `input` (..., in) times the transpose of `weight` (out, in), plus `bias` (out) if it is defined.
[[nodiscard]] Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

struct Conv2dOptions {
  Tensor bias{};  ///< (K)
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  std::int64_t groups = 1;
};

/// Cross-correlates `input` (N, C, H, W) or (C, H, W) with `weight` (K, C / groups, R, S).
[[nodiscard]] Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dOptions& options = {});

struct BatchNormOptions {
  Tensor weight{};  ///< (C)
  Tensor bias{};    ///< (C)
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of `input` (N, C, ...). In training it uses the batch's statistics and updates the running
/// ones (C) in place, if both are defined; otherwise it uses the running ones.
[[nodiscard]] Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                                const BatchNormOptions& options = {});

struct MaxPool2dOptions {
  std::optional<Size2> stride{};  ///< The kernel size by default.
  Size2 padding = 0;
  Size2 dilation = 1;
  bool ceil_mode = false;
};

/// The maximum of each window of `input` (N, C, H, W) or (C, H, W). NaN propagates, and of equal values the first gets
/// the gradient.
[[nodiscard]] Tensor max_pool2d(const Tensor& input, Size2 kernel_size, const MaxPool2dOptions& options = {});

/// Averages `input` (N, C, H, W) or (C, H, W) over a grid of `output_size` cells.
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& input, Size2 output_size);

/// How a loss combines its elements.
enum class Reduction : std::uint8_t { none, mean, sum };

struct CrossEntropyOptions {
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;  ///< The mean is over the labels that are not ignored; NaN if there are none.
  double label_smoothing = 0;
};

/// The loss of logits (N, C, ...) or (C) against int64 labels (N, ...) or (). A label out of range throws
/// InvalidArgument: at once on the CPU, and at the next read or `synchronize` on the GPU.
[[nodiscard]] Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace autograd
