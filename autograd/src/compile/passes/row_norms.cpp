// Each rule gives a norm one more of its neighbours, so a network gets whichever of them it has.
#include "compile/passes/neighbours.hpp"
#include "compile/passes/passes.hpp"
#include "ops/row_norm.hpp"

namespace autograd::detail::passes {
namespace {

using Values = std::vector<Value>;

/// Replaces the `old` steps with one `op`. Outputs beyond those listed are scratch.
template <class Kind>
void merge(Rewriter& trace, const std::vector<StepId>& old, const Kind& op, const Values& inputs,
           const Values& outputs) {
  trace.replace(old, [&](Draft& draft) {
    const Tensors results = apply_all(op, draft[inputs]);
    for (std::size_t i = 0; i < outputs.size(); ++i) draft.define(outputs[i], results[i]);
  });
}

void take_residual(Rewriter& trace, const Match<RowNorm>& norm) {
  const auto add = trace.producer<Pointwise>(norm.inputs[0]);
  if (!add || !is_plain(*add, Function::add) || !same_elements(add->outputs[0], norm.inputs[0])) return;
  RowNorm op = norm.op;
  op.total_type = add->outputs[0].layout.dtype;
  Values inputs = norm.inputs;
  // The kernel is fastest if it is the addend that has another type than the sum.
  const std::size_t residual = add->inputs[0].layout.dtype == op.total_type ? 0 : 1;
  inputs[0] = add->inputs[residual];
  inputs.push_back(add->inputs[1 - residual]);
  merge(trace, {add->id, norm.id}, op, inputs, {norm.outputs[0], norm.outputs[1], add->outputs[0]});
}

void take_result_conversion(Rewriter& trace, const Match<RowNorm>& norm) {
  const auto conversion = conversion_of(trace, norm.outputs[0]);
  if (!conversion || !has_one_reader(trace, norm.outputs[0])) return;
  RowNorm op = norm.op;
  op.y_type = conversion->value.layout.dtype;
  Values outputs = norm.outputs;
  outputs[0] = conversion->value;
  merge(trace, {norm.id, conversion->id}, op, norm.inputs, outputs);
}

Values without_scratch(const Match<RowNormBackward>& norm) {
  return {norm.outputs.begin(), norm.outputs.end() - (norm.op.has_sums() ? 1 : 0)};
}

void take_incoming_conversion(Rewriter& trace, const Match<RowNormBackward>& norm) {
  const auto copy = trace.producer<Pointwise>(norm.inputs[0]);
  if (!copy || !is_plain(*copy, Function::copy) || copy->outputs[0].layout.dtype != copy->op.compute ||
      !same_elements(copy->outputs[0], norm.inputs[0])) {
    return;
  }
  Values inputs = norm.inputs;
  inputs[0] = copy->inputs[0];
  merge(trace, {copy->id, norm.id}, norm.op, inputs, without_scratch(norm));
}

void take_other_gradient(Rewriter& trace, const Match<RowNormBackward>& norm) {
  const Value& dx = norm.outputs[0];
  const auto add = trace.only_reader<Pointwise>(dx);
  if (!add || !is_plain(*add, Function::add) || add->outputs[0].layout.dtype != dx.layout.dtype) return;
  const std::size_t own = add->inputs[0].buffer == dx.buffer ? 0 : 1;
  if (!same_elements(add->inputs[own], dx)) return;
  RowNormBackward op = norm.op;
  op.has_addend = true;
  Values inputs = norm.inputs;
  inputs.push_back(add->inputs[1 - own]);
  Values outputs = without_scratch(norm);
  outputs[0] = add->outputs[0];
  merge(trace, {norm.id, add->id}, op, inputs, outputs);
}

void take_gradient_conversion(Rewriter& trace, const Match<RowNormBackward>& norm) {
  const auto conversion = conversion_of(trace, norm.outputs[0]);
  if (!conversion) return;
  RowNormBackward op = norm.op;
  op.copy_type = conversion->value.layout.dtype;
  Values outputs = without_scratch(norm);
  outputs.insert(outputs.begin() + 1, conversion->value);
  merge(trace, {norm.id, conversion->id}, op, norm.inputs, outputs);
}

void take_bias_gradient(Rewriter& trace, const Match<RowNormBackward>& norm) {
  auto sum = column_sum_of(trace, norm.outputs[norm.op.copy_type ? 1 : 0], norm.op.length);
  if (!sum) return;
  std::vector<StepId> old{norm.id, sum->id};
  if (const auto conversion = conversion_of(trace, sum->value); conversion && has_one_reader(trace, sum->value)) {
    old.push_back(conversion->id);
    sum = conversion;
  }
  RowNormBackward op = norm.op;
  op.sum_types.back() = sum->value.layout.dtype;
  Values outputs = without_scratch(norm);
  outputs.push_back(sum->value);
  merge(trace, old, op, norm.inputs, outputs);
}

template <class Kind>
void apply_rules(Rewriter& trace, std::initializer_list<void (*)(Rewriter&, const Match<Kind>&)> rules) {
  for (const auto rule : rules) {
    trace.for_each<Kind>([&](const Match<Kind>& norm) { rule(trace, norm); });
  }
}

}  // namespace

void fuse_row_norms(Rewriter& trace) { apply_rules<RowNorm>(trace, {take_residual, take_result_conversion}); }

void fuse_row_norm_gradients(Rewriter& trace) {
  apply_rules<RowNormBackward>(
      trace, {take_incoming_conversion, take_other_gradient, take_gradient_conversion, take_bias_gradient});
}

}  // namespace autograd::detail::passes
