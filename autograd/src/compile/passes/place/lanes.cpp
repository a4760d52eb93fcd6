#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/convolution.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/training/optimizer.hpp"

namespace autograd::detail::passes {

namespace {

/// Whether a step sums over many rows for a gradient that only the optimizer waits for. It has too few tiles to fill a
/// GPU by itself, or leaves the tensor cores idle.
bool is_narrow_gradient(const Rewriter& trace, StepId id) {
  if (const auto step = trace.as<Convolution>(id)) return step->op.pass == Convolution::Pass::backward_filter;
  const auto product = trace.as<Matmul>(id);
  const auto fused = trace.as<Fused>(id);
  const std::vector<Value>& outputs = trace.step(id).outputs;
  const auto is_last = [&](const Value& value) {
    const auto updates = [&](StepId reader) { return trace.as<Update>(reader).has_value(); };
    return !trace.is_temporary(value) && std::ranges::all_of(trace.readers(value), updates);
  };
  if (!std::ranges::all_of(outputs, is_last)) return false;
  if (product) return product->inputs[0].layout.shape.back() >= 4 * std::ranges::max(outputs[0].layout.shape);
  if (fused && fused->op.formula().contracted() != nullptr) return true;
  return (fused || trace.as<Reduce>(id)) && !trace.readers(outputs[0]).empty();
}

}  // namespace

void overlap_filter_gradients(Rewriter& trace) {
  const auto is_made_aside = [&](const Value& value) {
    const std::vector<StepId> writers = trace.writers(value);
    return !writers.empty() && trace.step(writers.front()).lane == Lane::side;
  };
  for (const StepId id : trace.steps()) {
    const bool is_elementwise = trace.as<Pointwise>(id) || trace.as<Fused>(id);
    if (is_narrow_gradient(trace, id) || (is_elementwise && std::ranges::any_of(trace.step(id).inputs, is_made_aside)))
      trace.set_lane(id, Lane::side);
  }
}

}  // namespace autograd::detail::passes
