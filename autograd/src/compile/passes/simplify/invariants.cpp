#include <algorithm>

#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/space_to_depth.hpp"

namespace autograd::detail::passes {

void hoist_invariants(Rewriter& trace) {
  // A hoisted result holds memory between calls, so one that is broadcast from little or nothing must be small.
  constexpr std::int64_t small = 1 << 17;
  trace.for_each<Op>([&](const Match<Op>& step) {
    if (!trace.as<Pointwise>(step.id) && !trace.as<SpaceToDepth>(step.id)) return;
    const Value& result = step.outputs[0];
    std::int64_t elements = small;
    for (const Value& input : step.inputs) {
      if (trace.is_temporary(input) || trace.buffer(input).is_argument || !trace.writers(input).empty()) return;
      elements = std::max(elements, trace.buffer(input).bytes / element_size(input.layout.dtype));
    }
    if (trace.is_temporary(result) && trace.writers(result).size() == 1 && result.layout.numel() <= elements) {
      trace.hoist(step.id);
    }
  });
}

}  // namespace autograd::detail::passes
