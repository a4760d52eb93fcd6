#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/sequence/embedding.hpp"

namespace autograd::detail::passes {

void accumulate_embedding_gradients(Rewriter& trace) {
  trace.for_each<EmbeddingBackward>([&](const Match<EmbeddingBackward>& embedding) {
    const Value& gradient = embedding.outputs[0];
    const auto add = trace.only_reader<Pointwise>(gradient);
    if (!add || add->op.function != Function::add || !add->op.in_place || add->inputs.size() != 3) return;
    const Value& total = add->outputs[0];
    if (!same_value(add->inputs[0], total) || !same_value(add->inputs[1], gradient) ||
        !same_layout(total.layout, gradient.layout) || !total.layout.is_row_major() || !trace.is_aligned(total)) {
      return;
    }
    trace.replace({embedding.id, add->id}, [&](Draft& draft) {
      apply_all(embedding.op, draft[{embedding.inputs[0], embedding.inputs[1], total}]);
    });
  });
}

}  // namespace autograd::detail::passes
