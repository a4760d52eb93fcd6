#include "ops/reduce/reduce.hpp"

#include <algorithm>
#include <array>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "device/launch.hpp"

namespace autograd {
namespace detail {
namespace {

using Kind = kernels::Reduce::Kind;

std::string_view reduction_name(Kind kind) {
  constexpr std::array names{"sum", "mean", "amax", "amin", "argmax", "argmin", "sum_of_squares", "norm"};
  return names[static_cast<std::size_t>(kind)];
}

bool is_linear(Kind kind) { return kind == Kind::sum || kind == Kind::mean; }
bool is_quadratic(Kind kind) { return kind == Kind::squares || kind == Kind::root; }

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
Tensor reduce(Kind kind, const Tensor& input, const Shape& dims, ReduceOptions options, DType dtype,
              double divisor = 1) {
  const std::string_view op = reduction_name(kind);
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
  require(folded[1] > 0 || is_linear(kind) || is_quadratic(kind), op, "shape {} has no elements to choose from", shape);

  // Each view costs an op and a node, so the common case of a row-major tensor takes only two.
  const bool in_order = std::ranges::is_sorted(order);
  const Tensor result =
      apply_one(Reduce{kind, dtype, divisor}, {(in_order ? input : input.permute(order)).contiguous().view(folded)});
  Shape kept;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (!reduced[d] || options.keepdim) kept.push_back(reduced[d] ? 1 : shape[d]);
  }
  return (in_order ? result : result.view(kept_in_order).permute(inverse(order))).view(kept);
}

Tensor locate(Kind kind, const Tensor& input, std::optional<std::int64_t> dim, ReduceOptions options) {
  if (dim) return reduce(kind, input.detach(), {*dim}, options, int64);
  return locate(kind, input.detach().flatten(), 0, {}).view(Shape(options.keepdim ? input.dim() : 0, 1));
}

/// x -> (its extremes along `dim`, their indices). It is recorded, and never applied. Unlike `gather`, both of its
/// passes take `x` as it lies in memory, and fuse with their neighbours.
struct Choice final : Op {
  explicit Choice(std::int64_t along) : dim(along) {}
  std::int64_t dim;

  [[nodiscard]] std::string_view name() const override { return "max"; }
  [[nodiscard]] Tensors save(TensorSpan, TensorSpan outputs, const std::vector<bool>&) const override {
    return {outputs[1]};
  }
  [[nodiscard]] Tensors backward(const Backward& context) const override {
    const Layout& x = context.inputs[0];
    if (x.numel() == context.grad().numel()) return {context.grad()};
    const Shape order = dense_like(x).order();
    Shape along(order.size(), 1);
    along[dim] = x.shape[dim];
    const Tensor places = arange(along[dim], {.device = x.device}).view(along).permute(order);
    return {where(places == context.saved[0].permute(order), context.grad().permute(order), 0).permute(inverse(order))};
  }
};

ValuesIndices choose(std::string_view op, Kind kind, const Tensor& input, std::int64_t dim, ReduceOptions options) {
  const std::int64_t d = wrap_dim(op, dim, input.dim());
  require(input.dim() == 0 || input.size(d) > 0, op, "shape {} has no elements to choose from", input.shape());
  const Tensor indices = locate(kind, input, d, {.keepdim = true});
  const Tensor values = apply_composed(std::make_shared<const Choice>(d), {input}, [&] {
    const Kind extreme = kind == Kind::argmax ? Kind::max : Kind::min;
    return Tensors{reduce(extreme, input.detach(), {d}, {.keepdim = true}, input.dtype()).contiguous().detach(),
                   indices};
  });
  return options.keepdim ? ValuesIndices{values, indices} : ValuesIndices{values.squeeze(d), indices.squeeze(d)};
}

}  // namespace

std::string_view Reduce::name() const { return reduction_name(kind); }

std::vector<Result> Reduce::infer(TensorSpan inputs) const {
  return {{dense({inputs[0].size(0), 1, inputs[0].size(2)}, dtype, inputs[0].device())}};
}

void Reduce::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& x = inputs[0];
  launch(x.device(), kernels::Reduce{kind, x.size(0), x.size(1), x.size(2), data_of(x), kernel_type(x.dtype()),
                                     data_of(outputs[0]), kernel_type(dtype), divisor});
}

Tensors Reduce::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  if (kind == Kind::squares) return {inputs[0]};
  return is_linear(kind) ? Tensors{} : Tensors{inputs[0], outputs[0]};
}

Tensors Reduce::backward(const Backward& context) const {
  const Layout& input = context.inputs[0];
  if (kind == Kind::sum) return {context.grad().to(input.dtype).expand(input.shape)};
  if (kind == Kind::mean) return {(context.grad() / input.shape[1]).expand(input.shape)};
  const Tensor& x = context.saved[0];
  if (kind == Kind::squares) return {x * (context.grad() * (2 / divisor))};
  const Tensor& y = context.saved[1];
  // The gradient of a root of 0 is taken to be 0.
  if (kind == Kind::root) return {x / y.masked_fill(y == 0, INFINITY) * (context.grad() / divisor)};
  const Tensor winners = (x == y) | x.isnan();
  return {context.grad() / winners.sum(1, {.keepdim = true}) * winners};
}

Tensor sum_as(const Tensor& input, const Dims& dims, ReduceOptions options, DType dtype) {
  return reduce(Kind::sum, input, dims.list(), options, dtype);
}

Tensor reduce_squares(Kind kind, const Tensor& input, const Dims& dims, ReduceOptions options, double divisor) {
  return reduce(kind, input, dims.list(), options, compute_type(input.dtype()), divisor);
}

}  // namespace detail

using detail::Kind;

Tensor Tensor::sum(const Dims& dims, ReduceOptions options) const {
  return detail::sum_as(*this, dims, options,
                        is_floating_point(dtype()) ? detail::widened_by_autocast(dtype(), device()) : int64);
}
Tensor Tensor::amax(const Dims& dims, ReduceOptions options) const {
  return detail::reduce(Kind::max, *this, dims.list(), options, dtype());
}
Tensor Tensor::amin(const Dims& dims, ReduceOptions options) const {
  return detail::reduce(Kind::min, *this, dims.list(), options, dtype());
}

Tensor Tensor::mean(const Dims& dims, ReduceOptions options) const {
  detail::require(is_floating_point(dtype()), "mean", "expected a floating-point tensor, got {}; use to(float32)",
                  dtype());
  return detail::reduce(Kind::mean, *this, dims.list(), options, dtype());
}

Tensor Tensor::argmax(std::optional<std::int64_t> dim, ReduceOptions options) const {
  return detail::locate(Kind::argmax, *this, dim, options);
}

Tensor Tensor::argmin(std::optional<std::int64_t> dim, ReduceOptions options) const {
  return detail::locate(Kind::argmin, *this, dim, options);
}

ValuesIndices Tensor::max(std::int64_t dim, ReduceOptions options) const {
  return detail::choose("max", Kind::argmax, *this, dim, options);
}

ValuesIndices Tensor::min(std::int64_t dim, ReduceOptions options) const {
  return detail::choose("min", Kind::argmin, *this, dim, options);
}

Tensor Tensor::all(const Dims& dims, ReduceOptions options) const { return logical_not().sum(dims, options) == 0; }
Tensor Tensor::any(const Dims& dims, ReduceOptions options) const { return to(boolean).sum(dims, options) > 0; }

}  // namespace autograd
