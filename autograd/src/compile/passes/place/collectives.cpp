#include "compile/passes/passes.hpp"
#include "ops/training/collective.hpp"

namespace autograd::detail::passes {

void overlap_collectives(Rewriter& trace) {
  for (const StepId id : trace.steps()) {
    const bool fills = trace.as<FillBucket>(id).has_value();
    if (!fills && !trace.as<Collective>(id)) continue;
    trace.advance(id);
    // Behind an earlier bucket's exchange, a fill would keep its gradients' memory from the main lane.
    trace.set_lane(id, fills ? Lane::side : Lane::communication);
  }
}

}  // namespace autograd::detail::passes
