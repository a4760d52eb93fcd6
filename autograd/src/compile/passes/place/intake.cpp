#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/space_to_depth.hpp"

namespace autograd::detail::passes {

void convert_arguments_directly(Rewriter& trace) {
  for (const StepId id : trace.steps()) {
    const Step& step = trace.step(id);
    // These take operands of any strides and alignment.
    if ((!trace.as<Pointwise>(id) && !trace.as<SpaceToDepth>(id)) || step.inputs.size() != 1) continue;
    const Value& argument = step.inputs[0];
    const Value& result = step.outputs[0];
    if (trace.buffer(argument).is_argument && trace.readers(argument).size() == 1 && trace.is_temporary(result) &&
        trace.writers(result).size() == 1) {
      trace.hoist(id);
    }
  }
}

}  // namespace autograd::detail::passes
