// A batch norm and a ReLU are monotone in each channel, so a max pooling after them can pick its winners from the
// norm's input, and leave them only the winners to compute. Only winners get a gradient, so the norm's sums need only
// those too. Neither the full-size output nor its gradient is ever written.
#include "ops/image/pooled_norm.hpp"

#include "autograd/math.hpp"
#include "compile/passes/lower/batch_norm.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/image/batch_norm.hpp"

namespace autograd::detail::passes {
namespace {

/// The steps from the pooling's gradient to that of the norm's input `x`, through a ReLU that gave `y` if there is one.
std::vector<StepId> backward_of(const Rewriter& trace, const Value& winners, const Value& x, const Value* y) {
  const auto pool = trace.only_reader<MaxPoolBackward>(winners);
  if (!pool) return {};
  std::vector<StepId> steps{pool->id};
  if (y != nullptr) {
    const auto relu = trace.only_reader<Pointwise>(pool->outputs[0]);
    if (!is_plain(trace, relu, Function::relu_backward) || !same_value(relu->inputs[1], *y)) return {};
    steps.push_back(relu->id);
  }
  const Value& g = trace.step(steps.back()).outputs[0];
  const auto norm = trace.only_reader<BatchNormBackward>(g);
  if (!norm || !same_value(norm->inputs[0], g) || !same_value(norm->inputs[1], x)) return {};
  steps.push_back(norm->id);
  return steps;
}

void pool_first(Rewriter& trace, const Match<MaxPool>& pool) {
  const Value& y = pool.inputs[0];
  const Value& pooled = pool.outputs[0];
  const Value& winners = pool.outputs[1];
  const auto relu = trace.producer<Pointwise>(y);
  const bool has_relu = is_plain(trace, relu, Function::relu) && same_value(relu->outputs[0], y);
  const Value& normal = has_relu ? relu->inputs[0] : y;
  const auto norm = trace.producer<BatchNormTraining>(normal);
  if (!norm || !same_value(norm->outputs[0], normal) || !trace.is_temporary(y) || trace.writers(pooled).size() != 1)
    return;
  const auto stays = [&](const Value& value) {
    return trace.first_from(trace.users(value.buffer).writers, norm->id) ==
           trace.first_from(trace.users(value.buffer).writers, pool.id);
  };
  const Value& x = norm->inputs[0];
  // A dilated window can hold only padding, and its minus infinity must not be normalised.
  const auto is_dilated = [](const kernels::Window& window) { return window.dilation != 1; };
  if (std::ranges::any_of(pool.op.shape.windows, is_dilated) || (has_relu && !trace.only_reader<Op>(normal)) ||
      !is_final_at(trace, x, norm->id) || !stays(norm->inputs[1]) || !stays(norm->inputs[2])) {
    return;
  }
  const std::vector<StepId> backward = backward_of(trace, winners, x, has_relu ? &y : nullptr);
  if (trace.readers(y).size() != (backward.size() == 3 ? 2 : 1) ||
      (backward.empty() && !trace.readers(winners).empty()))
    return;

  Value chosen;
  const bool replaced = trace.replace({pool.id}, [&](Draft& draft) {
    const Tensors in = draft[norm->inputs];
    const Tensors results = apply_all(MaxPoolBeforeAffine{pool.op.shape}, {in[0], in[1]});
    const Tensor values = normalised(results[0], in[1], in[2], draft[norm->outputs[1]], draft[norm->outputs[2]]);
    draft.define(pooled, has_relu ? values.relu() : values);
    draft.define(winners, results[1]);
    chosen = draft.keep(results[0]);
  });
  if (!replaced || backward.empty()) return;

  trace.replace(backward, [&](Draft& draft) {
    const Step& last = trace.step(backward.back());
    const Tensor dy = draft[trace.step(backward[0]).inputs[0]];
    Tensors in = draft[last.inputs];
    in[0] = has_relu ? pointwise(Function::relu_backward, {dy, draft[pooled]}) : dy;
    in[1] = draft[chosen];
    const auto [dweight, dbias, k] = batch_norm_gradients(in, x.layout.numel() / x.layout.shape[1]);
    draft.define(last.outputs[0], apply_one(PooledChannelGradient{pool.op.shape},
                                            {in[0], draft[winners], draft[x], cat({k[0], k[1], k[2]})}));
    draft.define(last.outputs[1], dweight);
    draft.define(last.outputs[2], dbias);
  });
}

}  // namespace

void pool_before_batch_norms(Rewriter& trace) {
  trace.for_each<MaxPool>([&](const Match<MaxPool>& pool) { pool_first(trace, pool); });
}

}  // namespace autograd::detail::passes
