#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "core/launch.hpp"
#include "core/op.hpp"
#include "kernels/reduce.hpp"

namespace autograd {
namespace detail {
namespace {

using Kind = kernels::Reduce::Kind;

std::string_view name_of(Kind kind) {
  constexpr std::array names{"sum", "mean", "amax", "amin", "argmax", "argmin"};
  return names[static_cast<std::size_t>(kind)];
}

/// Takes a packed (outer, length, inner) tensor to (outer, 1, inner).
struct Reduce final : Op {
  explicit Reduce(Kind how) : kind(how) {}
  Kind kind;

  [[nodiscard]] std::string_view name() const override { return name_of(kind); }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Tensor& x = inputs[0];
    const bool counts =
        kind == Kind::argmax || kind == Kind::argmin || (kind == Kind::sum && !is_floating_point(x.dtype()));
    return {{dense({x.size(0), 1, x.size(2)}, counts ? int64 : x.dtype(), x.device())}};
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    const Tensor& x = inputs[0];
    launch(x.device(), kernels::Reduce{kind, x.size(0), x.size(1), x.size(2), data_of(x), kernel_type(x.dtype()),
                                       data_of(outputs[0]), kernel_type(outputs[0].dtype())});
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    return kind == Kind::max || kind == Kind::min ? Tensors{inputs[0], outputs[0]} : Tensors{};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const Shape& shape = context.inputs[0].shape;
    if (kind == Kind::sum) return {context.grad().expand(shape)};
    if (kind == Kind::mean) return {(context.grad() / shape[1]).expand(shape)};
    const Tensor winners = context.saved[0] == context.saved[1];
    return {context.grad() / winners.sum(1, {.keepdim = true}) * winners};
  }
};

/// Whether the reduced dimensions follow one another in `order`, not counting those of size 1.
bool are_neighbours(const Shape& order, const Shape& shape, const std::vector<bool>& reduced) {
  int runs = 0;
  bool inside = false;
  for (const std::int64_t d : order) {
    if (shape[d] == 1) continue;
    runs += reduced[d] && !inside ? 1 : 0;
    inside = reduced[d];
  }
  return runs <= 1;
}

/// Views the tensor in its memory order, where the reduced dimensions are usually neighbours and nothing need move.
Tensor reduce(Kind kind, const Tensor& input, const Shape& dims, ReduceOptions options) {
  const std::string_view op = name_of(kind);
  const Shape& shape = input.shape();
  const std::vector<bool> reduced =
      dims.empty() ? std::vector<bool>(shape.size(), true) : dim_mask(op, dims, input.dim());
  Shape order = dense_like(layout_of(input)).order();
  if (!are_neighbours(order, shape, reduced)) {
    std::ranges::sort(order, {}, [&, place = inverse(order)](auto d) { return std::pair{reduced[d], place[d]}; });
  }

  Shape folded{1, 1, 1};
  Shape kept_in_order;
  for (const std::int64_t d : order) {
    folded[reduced[d] ? 1 : folded[1] == 1 ? 0 : 2] *= shape[d];
    kept_in_order.push_back(reduced[d] ? 1 : shape[d]);
  }
  require(folded[1] > 0 || kind == Kind::sum || kind == Kind::mean, op, "shape {} has no elements to choose from",
          shape);

  Tensor result = apply_one(Reduce{kind}, {input.permute(order).contiguous().view(folded)});
  result = result.view(kept_in_order).permute(inverse(order));
  if (options.keepdim) return result;
  Shape kept;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (!reduced[d]) kept.push_back(shape[d]);
  }
  return result.view(kept);
}

Tensor locate(Kind kind, const Tensor& input, std::optional<std::int64_t> dim, ReduceOptions options) {
  if (dim) return reduce(kind, input, {*dim}, options);
  return reduce(kind, input.flatten(), {0}, {}).view(Shape(options.keepdim ? input.dim() : 0, 1));
}

}  // namespace
}  // namespace detail

using detail::Kind;

Tensor Tensor::sum(const Dims& dims, ReduceOptions options) const {
  return detail::reduce(Kind::sum, *this, dims.list(), options);
}
Tensor Tensor::amax(const Dims& dims, ReduceOptions options) const {
  return detail::reduce(Kind::max, *this, dims.list(), options);
}
Tensor Tensor::amin(const Dims& dims, ReduceOptions options) const {
  return detail::reduce(Kind::min, *this, dims.list(), options);
}

Tensor Tensor::mean(const Dims& dims, ReduceOptions options) const {
  detail::require(is_floating_point(dtype()), "mean", "expected a floating-point tensor, got {}; use to(float32)",
                  dtype());
  return detail::reduce(Kind::mean, *this, dims.list(), options);
}

Tensor Tensor::argmax(std::optional<std::int64_t> dim, ReduceOptions options) const {
  return detail::locate(Kind::argmax, *this, dim, options);
}

Tensor Tensor::argmin(std::optional<std::int64_t> dim, ReduceOptions options) const {
  return detail::locate(Kind::argmin, *this, dim, options);
}

Tensor Tensor::all(const Dims& dims, ReduceOptions options) const {
  return autograd::logical_not(*this).sum(dims, options) == 0;
}
Tensor Tensor::any(const Dims& dims, ReduceOptions options) const { return to(boolean).sum(dims, options) > 0; }

}  // namespace autograd
