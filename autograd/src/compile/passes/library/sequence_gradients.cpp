// Gradients that their kernels can write where they are wanted.
#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/sequence/attention.hpp"
#include "ops/sequence/embedding.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd::detail::passes {
namespace {

/// Whether `cat` would put every element of `buffer` at the offset that it already has.
bool changes_nothing(const Match<Cat>& cat, const Value& buffer) {
  Value slice{buffer.buffer, cat.outputs[0].layout};
  for (const Value& input : cat.inputs) {
    slice.layout.shape = input.layout.shape;
    if (!same_value(input, slice)) return false;
    slice.layout.offset += slice.layout.shape[cat.op.dim] * slice.layout.strides[cat.op.dim];
  }
  return cat.outputs[0].layout.numel() == buffer.layout.numel();
}

}  // namespace

void join_attention_gradients(Rewriter& trace) {
  trace.for_each<AttentionBackward>([&](const Match<AttentionBackward>& attention) {
    const Value& gradients = attention.outputs[0];
    const auto cat = trace.only_reader<Cat>(gradients);
    if (!attention.op.interleaved || !cat || !changes_nothing(*cat, gradients)) return;
    trace.replace({attention.id, cat->id}, [&](Draft& draft) {
      draft.define({cat->outputs[0].buffer, gradients.layout}, apply_one(attention.op, draft[attention.inputs]));
    });
  });
}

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
