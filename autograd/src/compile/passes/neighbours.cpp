#include "compile/passes/neighbours.hpp"

#include <algorithm>

#include "ops/reduce.hpp"

namespace autograd::detail::passes {
namespace {

bool is_new_tensor(const Match<Pointwise>& step, Function function) {
  return step.op.function == function && !step.op.in_place && std::ssize(step.inputs) == kernels::info(function).arity;
}

/// The steps that read what one step wrote to `output`; none if it is changed afterwards.
std::vector<StepId> readers_of_result(const Rewriter& trace, const Value& output) {
  return trace.writers(output).size() == 1 ? trace.readers(output) : std::vector<StepId>{};
}

}  // namespace

bool is_packed(const Value& value) {
  const Layout& layout = value.layout;
  return layout.is_row_major() && layout.offset * element_size(layout.dtype) % 16 == 0;
}

bool is_plain(const Match<Pointwise>& step, Function function) {
  const auto fits = [&](const Value& value) {
    return is_packed(value) && value.layout.shape == step.outputs[0].layout.shape &&
           is_floating_point(value.layout.dtype) && compute_type(value.layout.dtype) == step.op.compute;
  };
  return is_new_tensor(step, function) && fits(step.outputs[0]) && std::ranges::all_of(step.inputs, fits);
}

std::optional<Neighbour> conversion_of(const Rewriter& trace, const Value& output) {
  for (const StepId id : readers_of_result(trace, output)) {
    const auto copy = trace.as<Pointwise>(id);
    if (!copy || !is_new_tensor(*copy, Function::copy)) continue;
    const Layout& from = copy->inputs[0].layout;
    const Layout& to = copy->outputs[0].layout;
    const bool whole = from.numel() == output.layout.numel() && from.shape == to.shape && from.has_strides(to.strides);
    if (!whole || from.dtype == to.dtype || compute_type(from.dtype) != compute_type(to.dtype)) continue;
    Value converted{copy->outputs[0].buffer, output.layout};
    converted.layout.dtype = to.dtype;
    return Neighbour{id, std::move(converted)};
  }
  return std::nullopt;
}

std::optional<Neighbour> column_sum_of(const Rewriter& trace, const Value& output, std::int64_t length) {
  for (const StepId id : readers_of_result(trace, output)) {
    const auto sum = trace.as<Reduce>(id);
    if (!sum || sum->op.kind != Reduce::Kind::sum || !same_elements(sum->inputs[0], output)) continue;
    const Shape& folded = sum->inputs[0].layout.shape;
    if (folded[0] != 1 || folded[2] != length || compute_type(sum->op.dtype) != compute_type(output.layout.dtype)) {
      continue;
    }
    return Neighbour{id, {sum->outputs[0].buffer, dense({length}, sum->op.dtype, trace.device())}};
  }
  return std::nullopt;
}

bool has_one_reader(const Rewriter& trace, const Value& value) {
  return trace.is_temporary(value) && trace.readers(value).size() == 1;
}

}  // namespace autograd::detail::passes
