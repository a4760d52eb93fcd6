#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/channel_norm.hpp"
#include "ops/convolution.hpp"

namespace autograd::detail::passes {
namespace {

using Affine = Match<ChannelAffine>;

/// If `id` is a `Kind` that reads the norm's x and has the mask at `position`, gives it the affine instead.
template <class Kind>
void regate(Rewriter& trace, const Affine& norm, StepId id, std::size_t position) {
  const auto step = trace.as<Kind>(id);
  if (!step || step->inputs.size() != position + 1 || !same_value(step->inputs[1], norm.inputs[0])) return;
  Kind op = step->op;
  op.regates = true;
  trace.replace({id},
                [&](Draft& draft) { draft.apply(op, with(step->inputs, position, norm.inputs[1]), step->outputs); });
}

void drop_mask(Rewriter& trace, const Affine& norm) {
  if (norm.op.adds || !norm.op.writes_mask) return;
  for (const StepId id : trace.readers(norm.outputs[1])) {
    regate<ChannelGradientSums>(trace, norm, id, 5);
    regate<ChannelGradient>(trace, norm, id, 3);
  }
  ChannelAffine op = norm.op;
  op.writes_mask = false;
  trace.replace({norm.id}, [&](Draft& draft) { draft.apply(op, norm.inputs, {norm.outputs[0]}); });
}

/// If only the next layer's filter gradient keeps the result alive, it gets a new one from the step that reads x for
/// the norm's own gradient. That costs one write.
void drop_output(Rewriter& trace, const Affine& norm) {
  const Value& y = norm.outputs[0];
  const std::vector<StepId> readers = trace.readers(y);
  if (norm.op.adds || readers.size() != 2 || !trace.is_temporary(y) || trace.writers(y).size() != 1) return;
  const auto filter = trace.as<Convolution>(readers[1]);
  if (!filter || filter->op.pass != Convolution::Pass::backward_filter || !same_value(filter->inputs[1], y)) return;

  for (const StepId id : trace.readers(norm.inputs[1])) {
    const auto gradient = trace.as<ChannelGradient>(id);
    if (!gradient || !gradient->op.regates || !same_value(gradient->inputs[1], norm.inputs[0])) continue;
    if (!trace.delay(filter->id, id)) return;
    ChannelGradient op = gradient->op;
    op.repeats_forward = true;
    trace.replace({id, filter->id}, [&](Draft& draft) {
      const Tensor again = draft.apply(op, gradient->inputs, gradient->outputs)[1];
      draft.define(filter->outputs[0], apply_one(filter->op, {draft[filter->inputs[0]], again}));
    });
    return;
  }
}

}  // namespace

void recompute_batch_norm_outputs(Rewriter& trace) {
  for (const auto drop : {drop_mask, drop_output}) {
    trace.for_each<ChannelAffine>([&](const Affine& norm) { drop(trace, norm); });
  }
}

}  // namespace autograd::detail::passes
