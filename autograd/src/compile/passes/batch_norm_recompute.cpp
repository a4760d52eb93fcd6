#include <algorithm>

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

/// Step `id`, if it is the filter gradient of a convolution of `y`.
std::optional<Match<Convolution>> filter_gradient_of(const Rewriter& trace, StepId id, const Value& y) {
  auto step = trace.as<Convolution>(id);
  const bool is_one = step && step->op.pass == Convolution::Pass::backward_filter && same_value(step->inputs[1], y);
  return is_one ? step : std::nullopt;
}

void read_instead(Draft& draft, const Match<Convolution>& filter, const Tensor& y) {
  draft.define(filter.outputs[0], apply_one(filter.op, {draft[filter.inputs[0]], y}));
}

/// If only the next layer's filter gradient keeps the result alive, it gets a new one from the step that reads x for
/// the norm's own gradient. That costs one write.
void drop_output(Rewriter& trace, const Affine& norm) {
  const Value& y = norm.outputs[0];
  const std::vector<StepId> readers = trace.readers(y);
  if (norm.op.adds || readers.size() != 2 || !trace.is_temporary(y) || trace.writers(y).size() != 1) return;
  const auto filter = filter_gradient_of(trace, readers[1], y);
  if (!filter) return;

  for (const StepId id : trace.readers(norm.inputs[1])) {
    const auto gradient = trace.as<ChannelGradient>(id);
    if (!gradient || !gradient->op.regates || !same_value(gradient->inputs[1], norm.inputs[0])) continue;
    if (!trace.delay(filter->id, id)) return;
    ChannelGradient op = gradient->op;
    op.repeats_forward = true;
    trace.replace({id, filter->id}, [&](Draft& draft) {
      read_instead(draft, *filter, draft.apply(op, gradient->inputs, gradient->outputs)[1]);
    });
    return;
  }
}

/// Where no such step is at hand, as after a pooling, the filter gradients get a second run of the norm's own.
void repeat_output(Rewriter& trace, const Affine& norm) {
  const Value& y = norm.outputs[0];
  const auto is_constant = [&](const Value& value) { return trace.producer<Op>(value).has_value(); };
  if (norm.op.adds || !trace.is_temporary(y) || !is_constant(y) || !std::ranges::all_of(norm.inputs, is_constant))
    return;
  std::vector<StepId> filters = trace.readers(y);
  const auto is_filter = [&](StepId id) { return filter_gradient_of(trace, id, y).has_value(); };
  filters.erase(filters.begin(), std::ranges::find_if(filters, is_filter));
  if (filters.empty() || !std::ranges::all_of(filters, is_filter) ||
      trace.position(trace.readers(norm.inputs[0]).back()) < trace.position(filters[0])) {
    return;
  }

  ChannelAffine op = norm.op;
  op.writes_mask = false;
  std::optional<Value> again;
  for (const StepId id : filters) {
    const Match<Convolution> filter = *filter_gradient_of(trace, id, y);
    const bool replaced = trace.replace({id}, [&](Draft& draft) {
      if (!again) again = draft.keep(apply_one(op, draft[norm.inputs]));
      read_instead(draft, filter, draft[*again]);
    });
    if (!replaced) return;
  }
}

}  // namespace

void recompute_batch_norm_outputs(Rewriter& trace) {
  for (const auto drop : {drop_mask, drop_output, repeat_output}) {
    trace.for_each<ChannelAffine>([&](const Affine& norm) { drop(trace, norm); });
  }
}

}  // namespace autograd::detail::passes
