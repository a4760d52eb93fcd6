#include "compile/passes/passes.hpp"
#include "ops/channel_norm.hpp"

namespace autograd::detail::passes {
namespace {

std::vector<Value> followed_by(std::vector<Value> values, const std::vector<Value>& more, std::ptrdiff_t skipped = 0) {
  values.insert(values.end(), more.begin() + skipped, more.end());
  return values;
}

/// The first `Kind` other than step `other` that takes `g` as its whole gradient.
template <class Kind>
std::optional<Match<Kind>> taker_of(const Rewriter& trace, const Value& g, StepId other) {
  for (const StepId id : trace.readers(g)) {
    auto step = trace.as<Kind>(id);
    if (id != other && step && !step->op.masked && !step->op.has_twin && same_value(step->inputs[0], g) &&
        same_layout(step->inputs[1].layout, g.layout)) {
      return step;
    }
  }
  return std::nullopt;
}

void pair_sums(Rewriter& trace, const Match<ChannelGradientSums>& sums) {
  if (!sums.op.writes_gradient || trace.writers(sums.outputs[3]).size() != 1) return;
  const auto twin = taker_of<ChannelGradientSums>(trace, sums.outputs[3], sums.id);
  if (!twin || twin->op.adds || twin->op.count != sums.op.count) return;
  ChannelGradientSums op = sums.op;
  op.has_twin = true;
  trace.replace({sums.id, twin->id}, [&](Draft& draft) {
    draft.apply(op, followed_by(sums.inputs, twin->inputs, 1), followed_by(sums.outputs, twin->outputs));
  });
}

void pair_gradients(Rewriter& trace, const Match<ChannelGradient>& gradient) {
  if (gradient.op.masked) return;
  const auto twin = taker_of<ChannelGradient>(trace, gradient.inputs[0], gradient.id);
  if (!twin) return;
  ChannelGradient op;
  op.has_twin = true;
  trace.replace({gradient.id, twin->id}, [&](Draft& draft) {
    draft.apply(op, followed_by(gradient.inputs, twin->inputs, 1), followed_by(gradient.outputs, twin->outputs));
  });
}

}  // namespace

void pair_batch_norm_gradients(Rewriter& trace) {
  trace.for_each<ChannelGradientSums>([&](const auto& sums) { pair_sums(trace, sums); });
  trace.for_each<ChannelGradient>([&](const auto& gradient) { pair_gradients(trace, gradient); });
}

}  // namespace autograd::detail::passes
