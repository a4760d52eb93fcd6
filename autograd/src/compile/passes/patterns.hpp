#pragma once

#include <algorithm>

#include "compile/rewriter.hpp"
#include "ops/pointwise.hpp"

namespace autograd::detail::passes {

/// Whether `step` is `function` of tensors alone, not in place, with every operand and the result aligned and laid out
/// as `like`.
inline bool is_plain(const Rewriter& trace, const std::optional<Match<Pointwise>>& step, Function function,
                     const Layout& like) {
  const auto is_like = [&](const Value& value) { return same_layout(value.layout, like) && trace.is_aligned(value); };
  return step && step->op.function == function && !step->op.in_place &&
         std::ssize(step->inputs) == kernels::info(function).arity && is_like(step->outputs[0]) &&
         std::all_of(step->inputs.begin(), step->inputs.end(), is_like);
}

/// `values` with `value` at `position`, which may be the end.
inline std::vector<Value> with(std::vector<Value> values, std::size_t position, const Value& value) {
  values.resize(std::max(values.size(), position + 1));
  values[position] = value;
  return values;
}

inline std::vector<Value> appended(const std::vector<Value>& values, const Value& value) {
  return with(values, values.size(), value);
}

}  // namespace autograd::detail::passes
