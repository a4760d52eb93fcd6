#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/convolution.hpp"

namespace autograd::detail::passes {

void overlap_filter_gradients(Rewriter& trace) {
  const auto is_made_aside = [&](const Value& value) {
    const std::vector<StepId> writers = trace.writers(value);
    return !writers.empty() && trace.step(writers.front()).lane == Lane::side;
  };
  for (const StepId id : trace.steps()) {
    const auto convolution = trace.as<Convolution>(id);
    const bool is_elementwise = trace.as<Pointwise>(id) || trace.as<Fused>(id);
    if ((convolution && convolution->op.pass == Convolution::Pass::backward_filter) ||
        (is_elementwise && std::ranges::any_of(trace.step(id).inputs, is_made_aside))) {
      trace.set_lane(id, Lane::side);
    }
  }
}

}  // namespace autograd::detail::passes
