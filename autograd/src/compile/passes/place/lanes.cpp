#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/convolution.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/training/optimizer.hpp"

namespace autograd::detail::passes {

void overlap_filter_gradients(Rewriter& trace) {
  const auto is_made_aside = [&](const Value& value) {
    const std::vector<StepId> writers = trace.writers(value);
    return !writers.empty() && trace.step(writers.front()).lane == Lane::side;
  };
  for (const StepId id : trace.steps()) {
    const auto convolution = trace.as<Convolution>(id);
    const bool is_elementwise = trace.as<Pointwise>(id) || trace.as<Fused>(id);
    const auto product = trace.as<Matmul>(id);
    const auto only_updates = [&](const Value& value) {
      return std::ranges::all_of(trace.readers(value), [&](StepId reader) { return trace.as<Update>(reader).has_value(); });
    };
    const bool is_leaf = !trace.is_temporary(trace.step(id).outputs[0]) && std::ranges::all_of(trace.step(id).outputs, only_updates);
    const auto fused = trace.as<Fused>(id);
    const int mode = getenv("X_SIDE") ? atoi(getenv("X_SIDE")) : 1;
    if (mode == 0) return;
    const bool is_narrow = product && product->outputs[0].layout.numel() * (mode == 2 ? 0 : 4) <= product->inputs[0].layout.numel();
    if ((convolution && convolution->op.pass == Convolution::Pass::backward_filter) ||
        (is_leaf && ((product && product->op.widens && is_narrow) || (fused && fused->op.formula().contracted()))) ||
        (is_elementwise && std::ranges::any_of(trace.step(id).inputs, is_made_aside))) {
      trace.set_lane(id, Lane::side);
    }
  }
}

}  // namespace autograd::detail::passes
