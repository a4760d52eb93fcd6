#include "ops/reduce/softmax.hpp"

#include "autograd/functional/softmax.hpp"
#include "autograd/math.hpp"
#include "core/modes.hpp"
#include "device/launch.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/reduce/rows.hpp"

namespace autograd {
namespace detail {

std::vector<Result> Softmax::infer(TensorSpan inputs) const {
  return {{dense(inputs[0].shape(), dtype, inputs[0].device())}};
}

void Softmax::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& x = inputs[0];
  launch(x.device(), kernels::Softmax{rows_of(layout_of(x), x.size(-1)), kind, row_input(x), row_output(outputs[0])});
}

Tensors Softmax::save(TensorSpan /*inputs*/, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  return {outputs[0]};
}

Tensors Softmax::backward(const Backward& context) const {
  if (!is_grad_enabled()) {
    return {apply_one(SoftmaxBackward{kind, context.inputs[0].dtype}, {packed(context.grad()), context.saved[0]})};
  }
  return {softmax_gradient(kind, context.grad(), context.saved[0])};
}

Tensor softmax_gradient(Softmax::Kind kind, const Tensor& grad, const Tensor& result) {
  const Tensor dy = grad.to(compute_type(result.dtype()));
  const Tensor y = result.to(dy.dtype());
  if (kind == Softmax::Kind::log) return dy - (y.exp() * dy.sum(-1, {.keepdim = true}));
  return y * (dy - (dy * y).sum(-1, {.keepdim = true}));
}

std::vector<Result> SoftmaxBackward::infer(TensorSpan inputs) const {
  return {{dense(inputs[0].shape(), dtype, inputs[0].device())}};
}

void SoftmaxBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& dy = inputs[0];
  launch(dy.device(), kernels::SoftmaxBackward{rows_of(layout_of(dy), dy.size(-1)), kind, row_input(dy),
                                               row_input(inputs[1]), row_output(outputs[0])});
}

namespace {

Tensor softmax_along(Softmax::Kind kind, const Tensor& input, std::int64_t dim, SoftmaxOptions options) {
  const Softmax op{kind, options.dtype.value_or(widened_by_autocast(input.dtype(), input.device()))};
  require(is_floating_point(op.dtype), op.name(), "expected a floating-point type, got {}", op.dtype);
  const std::int64_t along = wrap_dim(op.name(), dim, input.dim());
  // The kernel widens a half type as it reads.
  const Tensor x = is_half(input.dtype()) && op.dtype == float32 ? input : input.to(op.dtype);
  if (x.dim() == 0) return apply_one(op, {packed(x.view({1}))}).view({});
  if (along == x.dim() - 1) return apply_one(op, {packed(x)});

  // In memory order, the channels of channels-last images are rows as they lie.
  Shape order = dense_like(layout_of(x)).order();
  std::erase(order, along);
  order.push_back(along);
  const Tensor y = apply_one(op, {packed(x.permute(order))}).permute(inverse(order));
  return x.is_contiguous() ? y.contiguous() : y;
}

}  // namespace
}  // namespace detail

Tensor softmax(const Tensor& input, std::int64_t dim, SoftmaxOptions options) {
  return detail::softmax_along(detail::Softmax::Kind::plain, input, dim, options);
}

Tensor log_softmax(const Tensor& input, std::int64_t dim, SoftmaxOptions options) {
  return detail::softmax_along(detail::Softmax::Kind::log, input, dim, options);
}

Tensor Tensor::softmax(std::int64_t dim) const { return autograd::softmax(*this, dim); }
Tensor Tensor::log_softmax(std::int64_t dim) const { return autograd::log_softmax(*this, dim); }

}  // namespace autograd
