// What passes match their patterns with.
#pragma once

#include <algorithm>

#include "compile/rewriter.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/image/convolution.hpp"

namespace autograd::detail::passes {

/// Whether `step` is `function` of tensors alone and not in place, with all of them aligned and laid out as its result.
inline bool is_plain(const Rewriter& trace, const std::optional<Match<Pointwise>>& step, Function function) {
  const auto is_alike = [&](const Value& value) {
    return same_layout(value.layout, step->outputs[0].layout) && trace.is_aligned(value);
  };
  return step && step->op.function == function && !step->op.in_place &&
         std::ssize(step->inputs) == kernels::info(function).arity && std::ranges::all_of(step->inputs, is_alike);
}

/// Whether `term` has one value for each channel of the images `sum`.
inline bool is_per_channel(const Layout& term, const Layout& sum) {
  const std::int64_t channels = sum.shape[1];
  const std::int64_t dim = 1 + std::ssize(term.shape) - std::ssize(sum.shape);
  return dim >= 0 && term.shape[dim] == channels && term.numel() == channels;
}

/// Whether `value` stays as it is from step `id` to the end of the trace.
inline bool is_final_at(const Rewriter& trace, const Value& value, StepId id) {
  const std::vector<StepId>& writers = trace.users(value.buffer).writers;
  return writers.empty() || trace.position(writers.back()) < trace.position(id);
}

/// Whether no step from `first` to `last` writes `buffer`.
inline bool stays_between(const Rewriter& trace, std::size_t buffer, StepId first, StepId last) {
  const std::vector<StepId>& writers = trace.users(buffer).writers;
  const auto next = trace.first_from(writers, first);
  return next == writers.end() || trace.position(*next) > trace.position(last);
}

inline ConvolutionCall::Problem problem_of(const Match<Convolution>& step) {
  return step.op.problem(step.inputs[0].layout, step.inputs[1].layout);
}

/// Whether a convolution treats each pixel alone.
bool is_pixel_product(const Match<Convolution>& step);

/// Whether a convolution is left to `take_contractions`.
bool is_generated_depthwise(const Rewriter& trace, const Match<Convolution>& step);

/// The floating-point value that `value` is a copy of, through changes of order and, if `may_convert`, at most one of
/// type; or `value` itself. A step can read that, and leave the copies unused.
inline Value uncopied(const Rewriter& trace, const Value& value, bool may_convert = true) {
  const auto copy = trace.producer<Pointwise>(value);
  if (!copy || copy->op.function != Function::copy || copy->inputs.size() != 1 || !same_value(copy->outputs[0], value))
    return value;
  const Value& source = copy->inputs[0];
  if (source.layout.shape != value.layout.shape || !is_floating_point(source.layout.dtype) ||
      !is_final_at(trace, source, copy->id))
    return value;
  if (source.layout.dtype == value.layout.dtype) return uncopied(trace, source, may_convert);
  return may_convert ? source : value;
}

}  // namespace autograd::detail::passes
