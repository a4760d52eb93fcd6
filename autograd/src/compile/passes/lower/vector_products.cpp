// A product with one row only streams its weights, which a generated kernel does as well as any, and takes in its
// neighbours too.
#include <algorithm>

#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/linear/matmul.hpp"

namespace autograd::detail::passes {
namespace {

bool is_vector_product(const std::optional<Match<Matmul>>& step) {
  return step && step->inputs[0].layout.shape.size() == 2 && step->inputs[0].layout.shape[0] == 1 &&
         step->inputs[1].layout.numel() > 1;
}

/// The products of the same vector, if their weights are better taken as one matrix. Two of one size are not, as a
/// gate and what it gates: they share a kernel as they are, and it can combine them.
std::vector<StepId> siblings_of(const Rewriter& trace, const Match<Matmul>& step) {
  constexpr std::size_t most = 8;
  std::vector<StepId> ids = trace.readers(step.inputs[0]);
  std::erase_if(ids, [&](StepId id) {
    const auto other = trace.as<Matmul>(id);
    return !is_vector_product(other) || !same_value(other->inputs[0], step.inputs[0]) ||
           other->inputs.size() != step.inputs.size() || other->inputs[1].layout.strides[0] != 1 ||
           !trace.is_temporary(other->outputs[0]) || !trace.producer<Op>(other->outputs[0]) ||
           other->outputs[0].bytes() % buffer_alignment != 0;
  });
  const auto bytes_of = [&](StepId id) { return trace.step(id).outputs[0].bytes(); };
  const bool gains = ids.size() > 2 || (ids.size() == 2 && bytes_of(ids[0]) != bytes_of(ids[1]));
  return gains && ids.size() <= most && ids[0] == step.id && trace.writers(step.inputs[0]).size() <= 1
             ? ids
             : std::vector<StepId>{};
}

bool lower_together(Rewriter& trace, const std::vector<StepId>& ids) {
  Value whole;
  const bool is_done = trace.replace(ids, [&](Draft& draft) {
    const auto joined_input = [&](std::size_t k) {
      Tensors parts;
      for (const StepId id : ids) parts.push_back(draft[trace.step(id).inputs[k]].transpose(0, -1));
      return parts.size() == 1 ? parts[0] : cat(parts);
    };
    const Step& first = trace.step(ids[0]);
    const Tensor x = draft[first.inputs[0]];
    Tensors factors;
    Pointwise terms = describe(Function::mul, std::array<Operand, 2>{joined_input(1), x}, factors);
    terms.result.dtype = terms.compute;
    Tensor y = apply_one(std::move(terms), factors).sum(1);
    y = (first.inputs.size() > 2 ? y + joined_input(2) : y).to(x.dtype());
    for (std::int64_t start = 0; const StepId id : ids) {
      const Value& result = trace.step(id).outputs[0];
      draft.define(result, y.narrow(0, std::exchange(start, start + result.layout.numel()), result.layout.numel()));
    }
    whole = draft.keep(y);
  });
  // The readers can take the parts where they lie.
  for (std::size_t k = 0; is_done && ids.size() > 1 && k < ids.size(); ++k) {
    const Value& part = trace.step(ids[k]).outputs[0];
    const StepId copy = trace.writers(part).back();
    trace.redirect(part.buffer, whole.buffer, copy, whole.layout.offset);
    trace.replace_steps({copy}, {});
    whole.layout.offset += part.layout.numel();
  }
  return is_done;
}

}  // namespace

void lower_vector_products(Rewriter& trace) {
  trace.for_each<Matmul>([&](const Match<Matmul>& step) {
    if (!is_vector_product(step) || !trace.pays(true)) return;
    const std::vector<StepId> siblings = siblings_of(trace, step);
    if (siblings.empty() || !lower_together(trace, siblings)) lower_together(trace, {step.id});
  });
}

}  // namespace autograd::detail::passes
