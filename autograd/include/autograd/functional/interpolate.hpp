#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd {

/// One number for each spatial dimension, as in `{3, 5}`; or one for all; or none.
template <class T>
class PerDimension {
 public:
  PerDimension() = default;
  PerDimension(T all) : values_{all} {}
  PerDimension(std::initializer_list<T> each) : values_(each) {}
  PerDimension(std::vector<T> each) : values_(std::move(each)) {}

  /// How many were given.
  [[nodiscard]] std::size_t count() const noexcept { return values_.size(); }
  [[nodiscard]] T operator[](std::size_t dim) const { return values_.at(count() == 1 ? 0 : dim); }

 private:
  std::vector<T> values_;
};

/// `linear`, `bilinear` and `trilinear` are for one, two and three spatial dimensions. `area` is adaptive average
/// pooling.
enum class InterpolateMode : std::uint8_t { nearest, linear, bilinear, trilinear, area, nearest_exact };

struct InterpolateOptions {
  PerDimension<std::int64_t> size{};    ///< Give this or `scale_factor`.
  PerDimension<double> scale_factor{};  ///< The size is the input's times this, rounded down.
  InterpolateMode mode = InterpolateMode::nearest;
  bool align_corners = false;           ///< For the linear modes: align the corner pixels' centres, not their edges.
  bool recompute_scale_factor = false;  ///< Sample by the ratio of the sizes, not by `scale_factor`.
};

/// Resizes a floating-point `input` (N, C, ...) with one to three spatial dimensions. The result is channels-last in
/// memory.
[[nodiscard]] Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

}  // namespace autograd
