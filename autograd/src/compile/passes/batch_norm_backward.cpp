#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/batch_norm.hpp"
#include "ops/channel_norm.hpp"

namespace autograd::detail::passes {
namespace {

using Sums = Match<ChannelGradientSums>;

void split(Rewriter& trace, const Match<BatchNormBackward>& norm) {
  const Layout& x = norm.inputs[1].layout;
  if (!suits_channel_ops(x)) return;
  trace.replace({norm.id}, [&](Draft& draft) {
    const Tensors inputs = draft[norm.inputs];
    const Tensors sums = apply_all(ChannelGradientSums{x.numel() / x.shape[1]}, inputs);
    draft.define(norm.outputs[0], apply_one(ChannelGradient{}, {inputs[0], inputs[1], sums[0]}));
    draft.define(norm.outputs[1], sums[1]);
    draft.define(norm.outputs[2], sums[2]);
  });
}

/// The mask of the ReLU that gave `y`, if that is part of a batch norm. The norm is made to write it.
std::optional<Value> mask_of(Rewriter& trace, const Value& y) {
  const auto norm = trace.producer<ChannelAffine>(y);
  if (!norm || !norm->op.relu || !same_value(norm->outputs[0], y)) return std::nullopt;
  if (norm->op.writes_mask) return norm->outputs[1];
  ChannelAffine op = norm->op;
  op.writes_mask = true;
  Value mask;
  const auto body = [&](Draft& draft) { mask = draft.keep(draft.apply(op, norm->inputs, norm->outputs)[1]); };
  return trace.replace({norm->id}, body) ? std::optional{mask} : std::nullopt;
}

void take_relu(Rewriter& trace, const Sums& sums) {
  const Value& g = sums.inputs[0];
  const auto relu = trace.producer<Pointwise>(g);
  if (!is_plain(trace, relu, Function::relu_backward, g.layout)) return;
  const std::optional<Value> mask = mask_of(trace, relu->inputs[1]);
  if (!mask) return;
  ChannelGradientSums op = sums.op;
  op.masked = op.writes_gradient = true;
  trace.replace({relu->id, sums.id}, [&](Draft& draft) {
    draft.apply(op, appended(with(sums.inputs, 0, relu->inputs[0]), *mask), appended(sums.outputs, g));
  });
}

/// The sum of the gradients of a value that is used twice.
void take_add(Rewriter& trace, const Sums& sums) {
  const auto add = trace.producer<Pointwise>(sums.inputs[0]);
  if (!is_plain(trace, add, Function::add, sums.inputs[0].layout)) return;
  ChannelGradientSums op = sums.op;
  op.adds = op.writes_gradient = true;
  const std::vector<Value> outputs = sums.op.masked ? sums.outputs : appended(sums.outputs, add->outputs[0]);
  trace.replace({add->id, sums.id}, [&](Draft& draft) {
    draft.apply(op, appended(with(sums.inputs, 0, add->inputs[0]), add->inputs[1]), outputs);
  });
}

/// Masking twice costs less than writing the masked gradient, if nothing else wants that.
void mask_twice(Rewriter& trace, const Sums& sums) {
  if (!sums.op.masked || sums.op.adds) return;
  const auto gradient = trace.only_reader<ChannelGradient>(sums.outputs[3]);
  if (!gradient || gradient->inputs[2].buffer != sums.outputs[0].buffer) return;
  ChannelGradientSums first = sums.op;
  first.writes_gradient = false;
  ChannelGradient second;
  second.masked = true;
  trace.replace({sums.id, gradient->id}, [&](Draft& draft) {
    draft.apply(first, sums.inputs, {sums.outputs.begin(), sums.outputs.begin() + 3});
    draft.apply(second, appended(with(gradient->inputs, 0, sums.inputs[0]), sums.inputs[5]), gradient->outputs);
  });
}

}  // namespace

void split_batch_norm_backward(Rewriter& trace) {
  trace.for_each<BatchNormBackward>([&](const auto& norm) { split(trace, norm); });
}

void fuse_batch_norm_backward(Rewriter& trace) {
  for (const auto take : {take_relu, take_add, mask_twice}) {
    trace.for_each<ChannelGradientSums>([&](const Sums& sums) { take(trace, sums); });
  }
}

}  // namespace autograd::detail::passes
