#include "ops/row_norm.hpp"

#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/launch.hpp"
#include "kernels/row_norm.hpp"
#include "ops/copy.hpp"
#include "ops/rows.hpp"

namespace autograd::detail {
namespace {

struct Gradients {
  Tensor dx;
  Tensor dweight;
  Tensor dbias;
};

Gradients fused_gradients(const RowNorm& op, const Backward& context) {
  const Tensor& statistics = context.saved[1];
  RowNormBackward gradient;
  gradient.length = op.length;
  gradient.centered = op.centered;
  gradient.has_weight = op.has_weight;
  const bool needs_weight = op.has_weight && context.needs[1];
  const bool needs_bias = op.has_bias && context.needs.back();
  if (needs_weight) gradient.sum_types[0] = statistics.dtype();
  if (needs_bias) gradient.sum_types[1] = statistics.dtype();
  const Tensors results =
      apply_all(gradient, present({packed(context.grad()), context.saved[0], statistics, context.saved[2]}));
  Dealer dealer{results};
  return {dealer.next(), dealer.next(needs_weight), dealer.next(needs_bias)};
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

std::string_view RowNorm::name() const {
  if (total_type) return centered ? "add_layer_norm" : "add_rms_norm";
  return centered ? "layer_norm" : "rms_norm";
}

std::vector<Result> RowNorm::infer(TensorSpan inputs) const {
  const Layout& x = layout_of(inputs[0]);
  std::vector<Result> results{{dense(x.shape, y_type, x.device)},
                              Result::auxiliary(dense({rows_of(x, length).count, 2}, compute_type(x.dtype), x.device))};
  if (total_type) results.push_back({dense(x.shape, *total_type, x.device)});
  return results;
}

void RowNorm::run(TensorSpan inputs, TensorSpan outputs) const {
  Dealer dealer{inputs};
  const Tensor x = dealer.next();
  const Tensor weight = dealer.next(has_weight);
  const Tensor bias = dealer.next(has_bias);
  launch(x.device(), kernels::RowNorm{.rows = rows_of(layout_of(x), length),
                                      .centered = centered,
                                      .eps = eps,
                                      .x = row_input(x),
                                      .addend = row_input(dealer.next(total_type.has_value())),
                                      .weight = data_or_null(weight),
                                      .bias = data_or_null(bias),
                                      .y = row_output(outputs[0]),
                                      .total = row_output(total_type ? outputs[2] : Tensor{}),
                                      .statistics = data_of(outputs[1])});
}

Tensors RowNorm::save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const {
  return {inputs[0], outputs[1], has_weight ? inputs[1] : Tensor{}};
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
  if (copy_type) results.push_back({dense(x.shape, *copy_type, x.device)});
  for (const std::optional<DType>& type : sum_types) {
    if (type) results.push_back({dense({length}, *type, x.device)});
  }
  if (has_sums()) results.push_back(Result::auxiliary(partial_sums(x, length, std::ssize(sum_types))));
  return results;
}

void RowNormBackward::run(TensorSpan inputs, TensorSpan outputs) const {
  if (inputs[0].numel() == 0) {
    for (const Tensor& output : outputs) launch_zero(output);
    return;
  }
  Dealer written{outputs};
  kernels::RowNormBackward call{.rows = rows_of(layout_of(inputs[1]), length),
                                .centered = centered,
                                .dy = row_input(inputs[0]),
                                .x = row_input(inputs[1]),
                                .addend = row_input(has_addend ? inputs.back() : Tensor{}),
                                .statistics = data_of(inputs[2]),
                                .weight = has_weight ? data_of(inputs[3]) : nullptr,
                                .dx = row_output(written.next()),
                                .dx_copy = row_output(written.next(copy_type.has_value()))};
  for (std::size_t k = 0; k < sum_types.size(); ++k) {
    call.sums.totals[k] = row_output(written.next(sum_types[k].has_value()));
  }
  call.sums.partials = data_or_null(written.next(has_sums()));
  launch(inputs[0].device(), call);
}

}  // namespace autograd::detail
