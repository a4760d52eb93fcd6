#include <algorithm>

#include "compile/passes/passes.hpp"

namespace autograd::detail::passes {

void remove_dead_steps(Rewriter& trace) {
  std::vector<StepId> steps = trace.steps();
  std::ranges::reverse(steps);
  for (const StepId id : steps) {
    const auto is_unused = [&](const Value& value) {
      return trace.is_temporary(value) && trace.readers(value).empty();
    };
    if (std::ranges::all_of(trace.step(id).outputs, is_unused)) trace.replace({id}, [](Draft&) {});
  }
}

}  // namespace autograd::detail::passes
