// The logits of a language model are by far its largest tensor. These rewrites read them once, and keep one copy.
#include <algorithm>
#include <unordered_set>

#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "ops/loss/cross_entropy.hpp"

namespace autograd::detail::passes {
namespace {

/// Shorter rows would leave most of the kernel's threads idle.
constexpr std::int64_t fewest_classes = 4096;

/// The steps between the two passes that use a result of the first, split by which side of the fused op they go to.
struct Between {
  std::vector<StepId> before;  ///< They need only the row weights, as the divisor of a mean does.
  std::vector<StepId> after;   ///< They need the losses.
};

/// Nothing if the incoming gradient depends on the losses, or if a step changes a tensor in place and would move ahead.
std::optional<Between> steps_between(const Rewriter& trace, const Match<CrossEntropy>& forward,
                                     const Match<CrossEntropyBackward>& backward) {
  using Buffers = std::unordered_set<std::size_t>;
  Buffers from_weights{forward.outputs[1].buffer};
  Buffers from_losses{forward.outputs[0].buffer, forward.outputs[2].buffer};
  Between found;
  for (const StepId id : trace.steps()) {
    if (trace.position(id) <= trace.position(forward.id) || trace.position(id) >= trace.position(backward.id)) continue;
    const Step& step = trace.step(id);
    const auto reads = [&](const Buffers& buffers) {
      return std::ranges::any_of(step.inputs, [&](const Value& value) { return buffers.contains(value.buffer); });
    };
    const bool late = reads(from_losses);
    if (!late && !reads(from_weights)) continue;
    for (const Value& output : step.outputs) {
      if (!late && step.reads(output.buffer)) return std::nullopt;
      (late ? from_losses : from_weights).insert(output.buffer);
    }
    (late ? found.after : found.before).push_back(id);
  }
  if (from_losses.contains(backward.inputs[4].buffer)) return std::nullopt;
  return found;
}

void repeat(const Rewriter& trace, Draft& draft, const std::vector<StepId>& ids) {
  for (const StepId id : ids) {
    const Step& step = trace.step(id);
    const Tensors inputs = draft[step.inputs];
    const Tensors results = apply(step.op, TensorSpan{inputs});
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!step.reads(step.outputs[i].buffer)) draft.define(step.outputs[i], results[i]);
    }
  }
}

}  // namespace

void fuse_cross_entropy(Rewriter& trace) {
  trace.for_each<CrossEntropyBackward>([&](const Match<CrossEntropyBackward>& backward) {
    const auto forward = trace.producer<CrossEntropy>(backward.inputs[3]);
    const Layout& logits = backward.inputs[0].layout;
    if (!forward || forward->op.rule.normalized || forward->inputs.size() > 2 || !is_half(logits.dtype) ||
        logits.shape[1] < fewest_classes || !same_value(forward->inputs[0], backward.inputs[0])) {
      return;
    }
    const std::optional<Between> between = steps_between(trace, *forward, backward);
    if (!between) return;
    std::vector<StepId> old{forward->id, backward.id};
    old.insert(old.end(), between->before.begin(), between->before.end());
    old.insert(old.end(), between->after.begin(), between->after.end());

    trace.replace(old, [&](Draft& draft) {
      const LabelRule& rule = forward->op.rule;
      const Tensor labels = draft[forward->inputs[1]];
      const Tensor weights = ((labels != rule.ignore_index) & (labels >= 0) & (labels < logits.shape[1])).to(float32);
      draft.define(forward->outputs[1], weights);
      repeat(trace, draft, between->before);
      const Tensors results =
          apply_all(CrossEntropyStep{rule}, {draft[backward.inputs[0]], labels, weights, draft[backward.inputs[4]]});
      draft.define(backward.outputs[0], results[0]);
      draft.define(forward->outputs[0], results[1]);
      draft.define(forward->outputs[2], results[3]);
      repeat(trace, draft, between->after);
    });
  });
}

void reuse_logits(Rewriter& trace) {
  for (const StepId id : trace.steps()) {
    if (!trace.as<CrossEntropyBackward>(id) && !trace.as<CrossEntropyStep>(id)) continue;
    const Value logits = trace.step(id).inputs[0];
    const Value gradient = trace.step(id).outputs[0];
    if (trace.is_temporary(logits) && trace.is_temporary(gradient) && same_layout(logits.layout, gradient.layout) &&
        trace.readers(logits).back() == id) {
      trace.redirect(gradient.buffer, logits.buffer, trace.writers(logits).back());
    }
  }
}

}  // namespace autograd::detail::passes
