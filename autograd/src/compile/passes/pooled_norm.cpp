// A batch norm and a ReLU are monotone in each channel, so a max pooling after them can pick its winners from the
// norm's input, and leave them only the winners to compute. Only winners get a gradient, so the norm's sums need only
// those too. Neither the full-size output nor its gradient is ever written.
#include "ops/pooled_norm.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "compile/passes/uncopied.hpp"
#include "ops/channel_norm.hpp"

namespace autograd::detail::passes {
namespace {

/// The steps from the pooling's gradient to that of the norm's input.
struct BackwardSteps {
  Match<MaxPoolBackward> pool;
  Match<ChannelGradientSums> sums;
  Match<ChannelGradient> gradient;
  std::vector<StepId> all;
};

std::optional<BackwardSteps> backward_of(const Rewriter& trace, const Match<ChannelAffine>& norm,
                                         const Value& winners) {
  const auto pool = trace.only_reader<MaxPoolBackward>(winners);
  if (!pool) return std::nullopt;
  std::vector<StepId> all{pool->id};
  Value g = pool->outputs[0];
  if (norm.op.relu) {
    const auto relu = trace.only_reader<Pointwise>(g);
    if (!is_plain(trace, relu, Function::relu_backward, g.layout) || !same_value(relu->inputs[1], norm.outputs[0]))
      return std::nullopt;
    all.push_back(relu->id);
    g = relu->outputs[0];
  }
  const std::vector<StepId> readers = trace.readers(g);
  if (readers.size() != 2) return std::nullopt;
  const auto sums = trace.as<ChannelGradientSums>(readers[0]);
  const auto gradient = trace.as<ChannelGradient>(readers[1]);
  if (!sums || !gradient || !same_value(sums->inputs[0], g) || !same_value(sums->inputs[1], norm.inputs[0]))
    return std::nullopt;
  all.insert(all.end(), readers.begin(), readers.end());
  return BackwardSteps{*pool, *sums, *gradient, std::move(all)};
}

void pool_first(Rewriter& trace, const Match<MaxPool>& pool) {
  const Value& y = pool.inputs[0];
  const Value& pooled = pool.outputs[0];
  const Value& winners = pool.outputs[1];
  const auto norm = trace.producer<ChannelAffine>(y);
  if (!norm || norm->op.adds || !same_value(norm->outputs[0], y) || !trace.is_temporary(y)) return;
  const Value& x = norm->inputs[0];
  if (!is_final_at(trace, x, norm->id) || trace.writers(pooled).size() != 1) return;
  // A dilated window can hold only padding, and its minus infinity must not be normalised.
  if (std::ranges::any_of(pool.op.shape.windows, [](const kernels::Window& window) { return window.dilation != 1; }))
    return;
  const std::optional<BackwardSteps> backward = backward_of(trace, *norm, winners);
  if (trace.readers(y).size() != (backward && norm->op.relu ? 2 : 1) || (!backward && !trace.readers(winners).empty()))
    return;

  Value chosen;
  const bool replaced = trace.replace({pool.id}, [&](Draft& draft) {
    const Tensors results = apply_all(MaxPoolBeforeAffine{pool.op.shape}, draft[norm->inputs]);
    draft.define(pooled, apply_one(norm->op, {results[0], draft[norm->inputs[1]]}));
    draft.define(winners, results[1]);
    chosen = draft.keep(results[0]);
  });
  if (!replaced || !backward) return;

  trace.replace(backward->all, [&](Draft& draft) {
    const Tensor dy = draft[backward->pool.inputs[0]];
    Tensors inputs = draft[with(backward->sums.inputs, 1, chosen)];
    inputs[0] = norm->op.relu ? pointwise(Function::relu_backward, {dy, draft[pooled]}) : dy;
    const Tensors sums = apply_all(backward->sums.op, inputs);
    draft.define(backward->gradient.outputs[0],
                 apply_one(PooledChannelGradient{pool.op.shape}, {inputs[0], draft[winners], draft[x], sums[0]}));
    draft.define(backward->sums.outputs[1], sums[1]);
    draft.define(backward->sums.outputs[2], sums[2]);
  });
}

}  // namespace

void pool_before_batch_norms(Rewriter& trace) {
  trace.for_each<MaxPool>([&](const Match<MaxPool>& pool) { pool_first(trace, pool); });
}

}  // namespace autograd::detail::passes
