#include <algorithm>

#include "compile/passes/neighbours.hpp"
#include "compile/passes/passes.hpp"
#include "ops/matmul.hpp"
#include "ops/reduce.hpp"

namespace autograd::detail::passes {
namespace {

bool is_half_matrix_product(const Match<Matmul>& product) {
  const Layout& result = product.outputs[0].layout;
  return is_half(result.dtype) && result.shape.size() == 2 && result.numel() > 0 &&
         product.inputs[0].layout.numel() > 0;
}

void take_gelu(Rewriter& trace, const Match<Matmul>& product) {
  const Value& preactivation = product.outputs[0];
  if (trace.writers(preactivation).size() != 1) return;
  for (const StepId id : trace.readers(preactivation)) {
    const auto gelu = trace.as<Pointwise>(id);
    if (!gelu || !is_plain(*gelu, Function::gelu_tanh) || !same_elements(gelu->inputs[0], preactivation)) {
      continue;
    }
    MatmulGelu op;
    op.keeps_preactivation = !has_one_reader(trace, preactivation);
    trace.replace({product.id, id}, [&](Draft& draft) {
      const Tensors results = apply_all(op, draft[product.inputs]);
      draft.define(gelu->outputs[0], results[0]);
      if (op.keeps_preactivation) draft.define(preactivation, results[1]);
    });
    return;
  }
}

void take_gelu_gradient(Rewriter& trace, const Match<Matmul>& product) {
  const Layout& layout = product.outputs[0].layout;
  const auto gelu = trace.only_reader<Pointwise>(product.outputs[0]);
  if (product.inputs.size() > 2 || !gelu || !is_plain(*gelu, Function::gelu_tanh_backward) ||
      !same_elements(gelu->inputs[0], product.outputs[0]) || gelu->inputs[1].layout.dtype != layout.dtype) {
    return;
  }
  const auto sum = column_sum_of(trace, gelu->outputs[0], layout.shape[1]);
  MatmulGeluBackward op;
  op.sums_columns = sum && sum->value.layout.dtype == layout.dtype;
  std::vector<StepId> old{product.id, gelu->id};
  if (op.sums_columns) old.push_back(sum->id);
  trace.replace(old, [&](Draft& draft) {
    const Tensors results = apply_all(op, draft[{product.inputs[0], product.inputs[1], gelu->inputs[1]}]);
    draft.define(gelu->outputs[0], results[0]);
    if (op.sums_columns) draft.define(sum->value, results[1]);
  });
}

/// Replaces `step`, whose half-type result is only converted to float32, with `wide`.
template <class Kind>
void widen(Rewriter& trace, const Match<Kind>& step, const Kind& wide) {
  const Value& result = step.outputs[0];
  const auto conversion = is_half(result.layout.dtype) ? conversion_of(trace, result) : std::nullopt;
  if (!conversion || conversion->value.layout.dtype != float32 || !has_one_reader(trace, result)) return;
  // Elementwise readers will take the conversion themselves, and then read half as many bytes.
  const auto is_elementwise = [&](StepId id) { return trace.as<Pointwise>(id).has_value(); };
  if (trace.is_temporary(conversion->value) && std::ranges::all_of(trace.readers(conversion->value), is_elementwise)) {
    return;
  }
  trace.replace({step.id, conversion->id},
                [&](Draft& draft) { draft.define(conversion->value, apply_one(wide, draft[step.inputs])); });
}

}  // namespace

void fuse_gelus(Rewriter& trace) {
  for (const auto rule : {take_gelu, take_gelu_gradient}) {
    trace.for_each<Matmul>([&](const Match<Matmul>& product) {
      if (is_half_matrix_product(product)) rule(trace, product);
    });
  }
}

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
