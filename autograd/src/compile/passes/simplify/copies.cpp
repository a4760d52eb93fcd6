#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"

namespace autograd::detail::passes {
namespace {

bool fills_its_buffer(const Rewriter& trace, const Value& value) {
  return value.layout.is_dense() && value.bytes() == trace.buffer(value).bytes;
}

bool any_after(const Rewriter& trace, const std::vector<StepId>& steps, StepId id) {
  return !steps.empty() && trace.position(steps.back()) > trace.position(id);
}

}  // namespace

void undo_changes_in_place(Rewriter& trace) {
  // From the last, so that each has only the steps up to the next change to redirect.
  std::vector<StepId> steps = trace.steps();
  std::ranges::reverse(steps);
  for (const StepId id : steps) {
    const auto step = trace.as<Pointwise>(id);
    if (!step || !step->op.in_place) continue;
    const Value& target = step->outputs[0];
    if (!trace.is_temporary(target) || !fills_its_buffer(trace, target)) continue;
    Pointwise pure = step->op;
    pure.in_place = false;
    pure.result = target.layout;
    trace.renew(id, std::make_shared<const Pointwise>(std::move(pure)));
  }
}

void remove_copies(Rewriter& trace) {
  trace.for_each<Pointwise>([&](const Match<Pointwise>& copy) {
    if (copy.op.function != Function::copy || copy.op.in_place || copy.inputs.size() != 1) return;
    const Value& source = copy.inputs[0];
    const Value& target = copy.outputs[0];
    if (!same_layout(source.layout, target.layout) || !trace.is_aligned(source) || !trace.is_temporary(target)) return;
    if (any_after(trace, trace.writers(source), copy.id) || any_after(trace, trace.writers(target), copy.id)) return;
    trace.redirect(target.buffer, source.buffer, copy.id);
  });
}

}  // namespace autograd::detail::passes
