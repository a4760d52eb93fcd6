#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd::detail::passes {
namespace {

bool fills_its_buffer(const Rewriter& trace, const Value& value) {
  return value.layout.is_dense() && value.bytes() == trace.buffer(value).bytes;
}

/// Whether elementwise work first fills the buffer, and few steps change it. The mere conversion of another op's result
/// is left to that op, and a long sum is best kept where it is.
bool starts_elementwise(const Rewriter& trace, const Value& value) {
  const std::vector<StepId>& writers = trace.users(value.buffer).writers;
  const auto first = trace.as<Pointwise>(writers[0]);
  return first && !first->op.in_place && writers.size() <= 4 &&
         (first->op.function != Function::copy || first->inputs.empty() || trace.producer<Pointwise>(first->inputs[0]));
}

bool any_after(const Rewriter& trace, const std::vector<StepId>& steps, StepId id) {
  return !steps.empty() && trace.position(steps.back()) > trace.position(id);
}

bool only_copies(const Rewriter& trace, StepId id) {
  if (const auto step = trace.as<Pointwise>(id)) return step->op.function == Function::copy && !step->op.in_place;
  const auto fused = trace.as<Fused>(id);
  if (!fused) return false;
  const Formula& formula = fused->op.formula();
  const Formula::Node& last = formula.nodes.back();
  return formula.nodes.size() == 2 && last.kind == Formula::Node::Kind::map && last.function == Function::copy &&
         formula.nodes[0].array.windows.empty() && formula.nodes[0].array.place == formula.outputs[0].array.place;
}

}  // namespace

void undo_changes_in_place(Rewriter& trace) {
  // From the last, so that each has only the steps up to the next change to redirect.
  std::vector<StepId> steps = trace.steps();
  std::ranges::reverse(steps);
  for (const StepId id : steps) {
    const auto step = trace.as<Pointwise>(id);
    if (!step || !step->op.in_place) continue;
    const Value target = step->outputs[0];
    const bool is_kept = !trace.is_temporary(target);
    if (!fills_its_buffer(trace, target) || (is_kept && !starts_elementwise(trace, target))) continue;
    // The new buffer takes the values from this step on, or if those are kept, the ones before them.
    const std::size_t fresh = trace.add_buffer({trace.buffer(target).bytes});
    if (is_kept) trace.redirect(target.buffer, fresh, StepOrder::end);
    const auto [before, after] = is_kept ? std::pair{fresh, target.buffer} : std::pair{target.buffer, fresh};
    Pointwise pure = step->op;
    pure.in_place = false;
    pure.result = target.layout;
    trace.amend(id, {std::make_shared<const Pointwise>(std::move(pure)),
                     {step->inputs.begin(), step->inputs.end() - 1},
                     {{after, target.layout}}});
    trace.redirect(before, after, id);
  }
}

void copy_whole_cats(Rewriter& trace) {
  trace.for_each<Cat>([&](const Match<Cat>& cat) {
    if (cat.inputs.size() < 2) return;
    const std::int64_t dim = cat.op.dim;
    Value whole = cat.inputs[0];
    std::int64_t& stride = whole.layout.strides[dim];
    if (whole.layout.shape[dim] == 1) stride = cat.inputs[1].layout.offset - whole.layout.offset;
    Value part = whole;
    for (const Value& input : cat.inputs) {
      part.layout.shape = input.layout.shape;
      if (stride <= 0 || !same_value(input, part)) return;
      part.layout.offset += part.layout.shape[dim] * stride;
    }
    const Layout& result = cat.outputs[0].layout;
    whole.layout.shape = result.shape;
    trace.replace({cat.id}, [&](Draft& draft) { draft.define(cat.outputs[0], copy_as(draft[whole], result)); });
  });
}

void remove_copies(Rewriter& trace) {
  trace.for_each<Op>([&](const Match<Op>& copy) {
    if (copy.inputs.size() != 1 || copy.outputs.size() != 1 || !only_copies(trace, copy.id)) return;
    const Value& source = copy.inputs[0];
    const Value& target = copy.outputs[0];
    if (!same_layout(source.layout, target.layout) || !trace.is_aligned(source) || !trace.is_temporary(target)) return;
    // The copy of a small part lets the whole go.
    const std::int64_t whole = trace.is_temporary(source) ? trace.buffer(source).bytes : 0;
    if (whole > std::max(4 * target.bytes(), negligible_bytes)) return;
    if (any_after(trace, trace.writers(source), copy.id) || trace.writers(target).size() > 1) return;
    trace.redirect(target.buffer, source.buffer, copy.id);
  });
}

}  // namespace autograd::detail::passes
