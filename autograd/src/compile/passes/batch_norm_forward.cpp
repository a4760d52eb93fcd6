#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/batch_norm.hpp"
#include "ops/channel_norm.hpp"

namespace autograd::detail::passes {
namespace {

using Affine = Match<ChannelAffine>;

void split(Rewriter& trace, const Match<BatchNormTraining>& norm) {
  if (!suits_channel_ops(norm.inputs[0].layout)) return;
  trace.replace({norm.id}, [&](Draft& draft) {
    const Tensors statistics = apply_all(ChannelStatistics{norm.op.eps, norm.op.momentum}, draft[norm.inputs]);
    draft.define(norm.outputs[0], apply_one(ChannelAffine{}, {draft[norm.inputs[0]], statistics[0]}));
    draft.define(norm.outputs[1], statistics[1]);
    draft.define(norm.outputs[2], statistics[2]);
  });
}

void take_add(Rewriter& trace, const Affine& norm) {
  const Value& y = norm.outputs[0];
  const auto add = trace.only_reader<Pointwise>(y);
  if (!is_plain(trace, add, Function::add, y.layout)) return;
  const Value& residual = add->inputs[add->inputs[0].buffer == y.buffer ? 1 : 0];
  ChannelAffine op;
  op.adds = true;
  trace.replace({norm.id, add->id},
                [&](Draft& draft) { draft.apply(op, appended(norm.inputs, residual), add->outputs); });
}

/// A shortcut that ends in a batch norm of its own.
void take_residual_norm(Rewriter& trace, const Affine& norm) {
  const auto other = norm.op.adds ? trace.producer<ChannelAffine>(norm.inputs[2]) : std::nullopt;
  if (!other || other->op.adds || !same_value(other->outputs[0], norm.inputs[2])) return;
  ChannelAffine op = norm.op;
  op.normalises_residual = true;
  trace.replace({other->id, norm.id}, [&](Draft& draft) {
    draft.apply(op, {norm.inputs[0], norm.inputs[1], other->inputs[0], other->inputs[1]}, norm.outputs);
  });
}

void take_relu(Rewriter& trace, const Affine& norm) {
  const auto relu = trace.only_reader<Pointwise>(norm.outputs[0]);
  if (!is_plain(trace, relu, Function::relu, norm.outputs[0].layout)) return;
  ChannelAffine op = norm.op;
  op.relu = true;
  trace.replace({norm.id, relu->id}, [&](Draft& draft) { draft.apply(op, norm.inputs, relu->outputs); });
}

}  // namespace

void fuse_batch_norm_forward(Rewriter& trace) {
  trace.for_each<BatchNormTraining>([&](const auto& norm) { split(trace, norm); });
  for (const auto take : {take_add, take_residual_norm, take_relu}) {
    trace.for_each<ChannelAffine>([&](const Affine& norm) { take(trace, norm); });
  }
}

}  // namespace autograd::detail::passes
