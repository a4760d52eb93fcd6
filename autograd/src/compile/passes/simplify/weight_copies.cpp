#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/training/optimizer.hpp"

namespace autograd::detail::passes {
namespace {

/// The step that converts all of `weight` to a half type before `update` changes it, if the result is not needed later.
std::optional<Match<Pointwise>> half_copy_of(const Rewriter& trace, const Value& weight, StepId update) {
  if (weight.layout.dtype != float32 || trace.buffer(weight).is_argument || trace.is_temporary(weight) ||
      trace.writers(weight).size() != 1) {
    return std::nullopt;
  }
  for (const StepId id : trace.readers(weight)) {
    auto cast = trace.as<Pointwise>(id);
    if (!cast || cast->op.function != Function::copy || cast->op.in_place) continue;
    const Value& copy = cast->outputs[0];
    Layout widened = copy.layout;
    widened.dtype = float32;
    const std::vector<StepId> readers = trace.readers(copy);
    if (is_half(copy.layout.dtype) && same_value(cast->inputs[0], weight) && same_layout(widened, weight.layout) &&
        trace.is_temporary(copy) && trace.writers(copy).size() == 1 && !readers.empty() &&
        trace.position(readers.back()) < trace.position(update)) {
      return cast;
    }
  }
  return std::nullopt;
}

}  // namespace

void keep_half_weights(Rewriter& trace) {
  trace.for_each<Update>([&](const Match<Update>& update) {
    Update op = update.op;
    std::vector<Value> inputs = update.inputs;
    std::vector<StepId> casts;
    for (Update::Slot& slot : op.slots) {
      const auto cast = half_copy_of(trace, update.inputs[slot.weight], update.id);
      if (!cast) continue;
      slot.copy = inputs.size();
      inputs.push_back(cast->outputs[0]);
      casts.push_back(cast->id);
    }
    if (casts.empty() || !trace.replace({update.id}, [&](Draft& draft) { draft.apply(op, inputs, {}); })) return;
    for (const StepId cast : casts) trace.hoist(cast);
  });
}

}  // namespace autograd::detail::passes
