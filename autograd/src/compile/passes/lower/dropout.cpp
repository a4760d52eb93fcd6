#include "ops/random/dropout.hpp"

#include <map>

#include "compile/passes/fuse/formulas.hpp"
#include "compile/passes/passes.hpp"

namespace autograd::detail::passes {

void lower_dropouts(Rewriter& trace) {
  // Both passes draw from one copy of the random state, and so share a mask.
  std::map<std::size_t, Value> mask_of_state;
  trace.for_each<Dropout>([&](const Match<Dropout>& step) {
    const Value& x = step.inputs[0];
    const Value& state = step.inputs[1];
    const std::int64_t count = x.layout.numel();
    if (count < 2 || trace.writers(state).size() > 1) return;
    const Layout bits = dense({kernels::ceil_div(count, 8)}, uint8, trace.device());
    std::vector<Step> steps;
    if (!mask_of_state.contains(state.buffer)) {
      const Value& mask = mask_of_state[state.buffer] = {trace.add_buffer({bits.numel()}), bits};
      steps.push_back({std::make_shared<const Dropout>(step.op.p, count), {state}, {mask}});
    }

    const DType type = x.layout.dtype;
    const DType compute = compute_type(type);
    const Formula::Array mask{mask_of_state[state.buffer].buffer, {0, {1}}, {}, true};
    Formula formula{.sizes = {count},
                    .nodes = {{.kind = Node::Kind::read, .type = type, .array = {x.buffer, {x.layout.offset, {1}}}},
                              {.kind = Node::Kind::read, .type = boolean, .array = mask},
                              {.type = float64, .bits = bits_of(step.op.scale(), compute)},
                              {.type = float64},
                              {Node::Kind::map, compute, compute, {1, 2, 3}, Function::where},
                              {Node::Kind::map, type, compute, {0, 4}, Function::mul}},
                    .outputs = {{5, {step.outputs[0].buffer, {0, {1}}}}}};
    const bool is_drawn_here = !steps.empty();
    if (settle(formula)) steps.push_back(step_of(trace, formula));
    if (!trace.replace_steps({step.id}, std::move(steps)) && is_drawn_here) mask_of_state.erase(state.buffer);
  });
}

}  // namespace autograd::detail::passes
