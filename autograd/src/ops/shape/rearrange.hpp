// Ops that copy elements to new places. Their inputs may have any strides.
#pragma once

#include "core/op.hpp"

namespace autograd::detail {

/// Joins its inputs along `dim`.
struct Cat final : Op {
  explicit Cat(std::int64_t along, Shape in_memory = {}) : dim(along), order(std::move(in_memory)) {}
  std::int64_t dim;
  Shape order;  ///< Of the result. If empty, it is channels-last where the first input is, and else row-major.

  bool operator==(const Cat&) const = default;
  [[nodiscard]] std::string_view name() const override { return "cat"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override;
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors save(TensorSpan, TensorSpan, const std::vector<bool>&) const override { return {}; }
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

/// Evenly spaced elements of a tensor: along each dimension, `shape` of them from `starts`, `steps` apart.
struct Region {
  /// All of a tensor of shape `whole`.
  explicit Region(const Shape& whole) : shape(whole), starts(whole.size(), 0), steps(whole.size(), 1) {}
  Shape shape;
  Shape starts;
  Shape steps;

  /// The view of `whole` that shows the region.
  [[nodiscard]] Layout within(Layout whole) const;

  friend bool operator==(const Region&, const Region&) = default;
};

/// The view of `input` that shows `region`.
Tensor view_region(const Tensor& input, Region region);

/// Puts its input in a `region` of a dense tensor, and `fill` everywhere else.
struct Surround final : Op {
  Surround(Layout whole, Region inside, Scalar outside)
      : result(std::move(whole)), region(std::move(inside)), fill(outside) {}
  Layout result;
  Region region;
  Scalar fill;

  bool operator==(const Surround& other) const;
  [[nodiscard]] std::string_view name() const override { return "pad"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {{result}}; }
  void run(TensorSpan inputs, TensorSpan outputs) const override;
  [[nodiscard]] Tensors backward(const Backward& context) const override;
};

}  // namespace autograd::detail
