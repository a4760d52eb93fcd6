#include <algorithm>

#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/reduce/reduce.hpp"

namespace autograd::detail::passes {
namespace {

/// Replaces `step`, whose half-type result is only converted to float32 where it lies, with `wide`.
template <class Kind>
void widen(Rewriter& trace, const Match<Kind>& step, const Kind& wide) {
  const Value& result = step.outputs[0];
  const auto copy = is_half(result.layout.dtype) ? trace.only_reader<Pointwise>(result) : std::nullopt;
  if (!copy || copy->op.function != Function::copy || copy->op.in_place) return;
  const Layout& from = copy->inputs[0].layout;
  const Layout& to = copy->outputs[0].layout;
  if (to.dtype != float32 || from.numel() != result.layout.numel() || from.shape != to.shape ||
      !from.has_strides(to.strides))
    return;
  Value converted{copy->outputs[0].buffer, result.layout};
  converted.layout.dtype = float32;
  // Readers that are generated will take the conversion themselves, and then read half as many bytes.
  const auto is_generated = [&](StepId id) { return trace.as<Pointwise>(id) || trace.as<Reduce>(id); };
  if (trace.is_temporary(converted) && std::ranges::all_of(trace.readers(converted), is_generated)) return;
  trace.replace({step.id, copy->id}, [&](Draft& draft) { draft.apply(wide, step.inputs, {converted}); });
}

}  // namespace

void widen_results(Rewriter& trace) {
  Matmul wide;
  wide.widens = true;
  trace.for_each<Matmul>([&](const Match<Matmul>& product) {
    if (product.inputs.size() == 2) widen(trace, product, wide);
  });
  trace.for_each<Reduce>([&](const Match<Reduce>& sum) {
    if (sum.op.kind == Reduce::Kind::sum) widen(trace, sum, Reduce{Reduce::Kind::sum, float32});
  });
}

}  // namespace autograd::detail::passes
