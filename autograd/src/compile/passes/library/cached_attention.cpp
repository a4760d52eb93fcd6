#include "compile/passes/passes.hpp"
#include "ops/sequence/attention.hpp"
#include "ops/shape/gather_scatter.hpp"

namespace autograd::detail::passes {
namespace {

/// The last step before `reader` that changes `cache`, if it copies in the keys or values of one position.
std::optional<Match<Scatter>> update_of(const Rewriter& trace, const Value& cache, StepId reader) {
  const std::vector<StepId>& writers = trace.users(cache.buffer).writers;
  const auto next = trace.first_from(writers, reader);
  auto copy = next != writers.begin() ? trace.as<Scatter>(next[-1]) : std::nullopt;
  const bool fits = copy && copy->op.in_place && !copy->op.accumulate && !copy->op.indexing.per_element &&
                    copy->op.indexing.dim == 2 && copy->inputs[1].layout.numel() == 1 &&
                    same_value(copy->inputs[0], cache) && trace.is_aligned(copy->inputs[3]);
  return fits ? copy : std::nullopt;
}

}  // namespace

void update_caches_in_attention(Rewriter& trace) {
  trace.for_each<Attention>([&](const Match<Attention>& step) {
    const auto keys = update_of(trace, step.inputs[1], step.id);
    const auto values = update_of(trace, step.inputs[2], step.id);
    if (step.op.training || step.op.settings.causal || step.inputs[0].layout.shape[2] != 1 || !keys || !values ||
        !same_value(keys->inputs[1], values->inputs[1]) || !trace.pays(true)) {
      return;
    }
    std::vector<Value> inputs = step.inputs;
    inputs.insert(inputs.end(), {keys->inputs[1], keys->inputs[3], values->inputs[3]});
    const auto uses_of = [&](const Value& cache) { return std::ranges::count(inputs, cache.buffer, &Value::buffer); };
    if (uses_of(inputs[1]) != 1 || uses_of(inputs[2]) != 1) return;
    Attention op = step.op;
    op.updates = true;
    trace.replace({keys->id, values->id, step.id}, [&](Draft& draft) { draft.apply(op, inputs, step.outputs); });
  });
}

}  // namespace autograd::detail::passes
