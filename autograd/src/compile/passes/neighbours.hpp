// The small steps that a kernel over rows can take over from its neighbours in a trace.
#pragma once

#include <optional>

#include "compile/rewriter.hpp"
#include "ops/pointwise.hpp"

namespace autograd::detail::passes {

/// A step, and the value on its far side.
struct Neighbour {
  StepId id = 0;
  Value value;
};

/// Whether `value` is row-major and 16-byte aligned.
bool is_packed(const Value& value);

/// Whether `step` is `function` of tensors alone and writes new memory, and all of those tensors are packed, real, of
/// one shape and of one compute type.
bool is_plain(const Match<Pointwise>& step, Function function);

/// A step that converts the whole of `output`, a packed result, to another type with the same compute type and leaves
/// each element at its offset. The far value has the layout of `output`.
std::optional<Neighbour> conversion_of(const Rewriter& trace, const Value& output);

/// A step that sums the rows, of `length` elements, of `output`. The far value has the shape (length).
std::optional<Neighbour> column_sum_of(const Rewriter& trace, const Value& output, std::int64_t length);

/// Whether one step alone sees `value`.
bool has_one_reader(const Rewriter& trace, const Value& value);

}  // namespace autograd::detail::passes
