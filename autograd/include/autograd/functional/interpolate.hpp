#pragma once

#include <cstdint>

#include "autograd/functional/sizes.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// `linear`, `bilinear` and `trilinear` are for one, two and three spatial dimensions, and `bicubic` is for two.
/// `area` is adaptive average pooling.
enum class InterpolateMode : std::uint8_t { nearest, linear, bilinear, trilinear, area, nearest_exact, bicubic };

/// The options of `interpolate`.
struct InterpolateOptions {
  PerDimension<std::int64_t> size{};    ///< Give this or `scale_factor`.
  PerDimension<double> scale_factor{};  ///< The size is the input's times this, rounded down.
  InterpolateMode mode = InterpolateMode::nearest;
  bool align_corners = false;           ///< If it blends: align the corner pixels' centres, not their edges.
  bool recompute_scale_factor = false;  ///< Sample by the ratio of the sizes, not by `scale_factor`.
};

/// Resizes a floating-point `input` (N, C, ...) with one to three spatial dimensions. The result is channels-last in
/// memory.
[[nodiscard]] Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

}  // namespace autograd
