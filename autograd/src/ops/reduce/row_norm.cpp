#include "ops/reduce/row_norm.hpp"

#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "device/launch.hpp"
#include "kernels/row_norm.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/reduce/rows.hpp"

namespace autograd::detail {
namespace {

struct Gradients {
  Tensor dx;
  Tensor dweight;
  Tensor dbias;
};

Gradients fused_gradients(const RowNorm& op, const Backward& context) {
  const TensorSpan saved = context.saved;
  RowNormBackward gradient{op};
  gradient.sums_weight = op.has_weight && context.needs[1];
  gradient.sums_bias = op.has_bias && context.needs.back();
  const Tensors results =
      apply_all(gradient, present({packed(context.grad()), saved[0], saved[1], saved[3], saved[2]}));
  Dealer dealer{results};
  return {dealer.next(), dealer.next(gradient.sums_weight), dealer.next(gradient.sums_bias)};
}

/// The statistics are worked out again, so that they have a history.
Gradients differentiable_gradients(const RowNorm& op, const Backward& context) {
  const Tensor& statistics = context.saved[1];
  const auto as_rows = [&](const Tensor& t) {
    return t.to(statistics.dtype()).reshape({statistics.size(0), op.length});
  };
  const auto mean = [](const Tensor& t) { return t.mean(1, {.keepdim = true}); };
  const auto centre = [&](const Tensor& t) { return op.centered ? t - mean(t) : t; };

  const Tensor dy = as_rows(context.grad());
  const Tensor x = centre(as_rows(context.saved[0]));
  const Tensor factor = 1 / (mean(x * x) + op.eps).sqrt();
  const Tensor normal = x * factor;
  const Tensor scaled = op.has_weight ? dy * context.saved[2].flatten() : dy;
  const Tensor dx = (centre(scaled) - (normal * mean(scaled * normal))) * factor;
  return {dx.reshape(context.inputs[0].shape), (dy * normal).sum(0), dy.sum(0)};
}

}  // namespace

std::vector<Result> RowNorm::infer(TensorSpan inputs) const {
  const Layout& x = layout_of(inputs[0]);
  std::vector results(centered ? 3 : 2,
                      Result::auxiliary(dense({rows_of(x, length).count}, compute_type(x.dtype), x.device)));
  results[0] = {dense(x.shape, y_type, x.device)};
  return results;
}

void RowNorm::run(TensorSpan inputs, TensorSpan outputs) const {
  const Tensor& x = inputs[0];
  launch(x.device(), kernels::RowNorm{.rows = rows_of(layout_of(x), length),
                                      .eps = eps,
                                      .x = row_input(x),
                                      .weight = has_weight ? data_of(inputs[1]) : nullptr,
                                      .bias = has_bias ? data_of(inputs.back()) : nullptr,
                                      .y = row_output(outputs[0]),
                                      .means = centered ? data_of(outputs[2]) : nullptr,
                                      .factors = data_of(outputs[1])});
}

Tensors RowNorm::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  return {inputs[0], outputs[1], has_weight ? inputs[1] : Tensor{}, centered ? outputs[2] : Tensor{}};
}

Tensors RowNorm::backward(const Backward& context) const {
  const Gradients found =
      is_grad_enabled() ? differentiable_gradients(*this, context) : fused_gradients(*this, context);
  Tensors grads{found.dx};
  if (has_weight) grads.push_back(found.dweight);
  if (has_bias) grads.push_back(found.dbias);
  for (std::size_t i = 1; i < grads.size(); ++i) {
    if (grads[i].defined()) grads[i] = grads[i].view(context.inputs[i].shape);
  }
  return grads;
}

std::vector<Result> RowNormBackward::infer(TensorSpan inputs) const {
  const Layout& x = layout_of(inputs[1]);
  std::vector<Result> results{{dense(x.shape, x.dtype, x.device)}};
  results.resize(1 + (sums_weight ? 1 : 0) + (sums_bias ? 1 : 0), {dense({length}, compute_type(x.dtype), x.device)});
  if (results.size() > 1) {
    results.push_back(
        Result::auxiliary(dense({most_groups(rows_of(x, length)), 2, length}, compute_type(x.dtype), x.device)));
  }
  return results;
}

void RowNormBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  if (inputs[0].numel() == 0) {
    for (const Tensor& output : outputs) launch_zero(output);
    return;
  }
  Dealer written{outputs};
  kernels::RowNormBackward call{.rows = rows_of(layout_of(inputs[1]), length),
                                .dy = row_input(inputs[0]),
                                .x = row_input(inputs[1]),
                                .means = centered ? data_of(inputs[3]) : nullptr,
                                .factors = data_of(inputs[2]),
                                .weight = has_weight ? data_of(inputs.back()) : nullptr,
                                .dx = row_output(written.next())};
  call.sums.totals = {row_output(written.next(sums_weight)), row_output(written.next(sums_bias))};
  call.sums.partials = data_or_null(written.next(sums_weight || sums_bias));
  launch(inputs[0].device(), call);
}

}  // namespace autograd::detail
