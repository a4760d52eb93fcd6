#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"

namespace autograd::detail::passes {
namespace {

void lower_kink(Rewriter& trace, const Match<Pointwise>& step) {
  const bool is_leaky = step.op.function == Function::leaky_relu_backward;
  if ((!is_leaky && step.op.function != Function::relu_backward) || step.inputs.size() != 2) return;
  trace.replace({step.id}, [&](Draft& draft) {
    const Tensor dy = draft[step.inputs[0]];
    const Tensor x = draft[step.inputs[1]];
    Tensors inputs;
    Pointwise op = describe(Function::where,
                            is_leaky ? std::array<Operand, 3>{x > 0, dy, dy.to(step.op.compute) * *step.op.constants[2]}
                                     : std::array<Operand, 3>{x <= 0, 0, dy},
                            inputs);
    op.result = step.op.result;
    draft.define(step.outputs[0], apply_one(std::move(op), inputs));
  });
}

}  // namespace

void lower_kinks(Rewriter& trace) {
  trace.for_each<Pointwise>([&](const Match<Pointwise>& step) { lower_kink(trace, step); });
}

}  // namespace autograd::detail::passes
