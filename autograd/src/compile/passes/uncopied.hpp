#pragma once

#include <algorithm>

#include "compile/rewriter.hpp"
#include "ops/pointwise.hpp"

namespace autograd::detail::passes {

/// Whether `value` stays as it is from step `id` to the end of the trace.
inline bool is_final_at(const Rewriter& trace, const Value& value, StepId id) {
  return std::ranges::all_of(trace.writers(value),
                             [&](StepId writer) { return trace.position(writer) < trace.position(id); });
}

/// The floating-point value that `value` is a copy of, through changes of order and at most one of type; or `value`
/// itself. A step that converts as it reads can take that, and leave the copies unused.
inline Value uncopied(const Rewriter& trace, const Value& value) {
  const auto copy = trace.producer<Pointwise>(value);
  if (!copy || copy->op.function != Function::copy || copy->inputs.size() != 1 || !same_value(copy->outputs[0], value))
    return value;
  const Value& source = copy->inputs[0];
  if (source.layout.shape != value.layout.shape || !is_floating_point(source.layout.dtype) ||
      !is_final_at(trace, source, copy->id))
    return value;
  return source.layout.dtype == value.layout.dtype ? uncopied(trace, source) : source;
}

}  // namespace autograd::detail::passes
