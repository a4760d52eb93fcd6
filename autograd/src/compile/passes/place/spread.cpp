#include "compile/passes/place/spread.hpp"

#include <algorithm>

#include "compile/passes/fuse/formulas.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/loss/cross_entropy.hpp"

namespace autograd::detail::passes {
namespace {

/// Says whether the result is right, as it is unless a step along some dimension can carry into the next run.
bool spread(Runs runs, std::int64_t& offset, Shape& strides, const Shape& sizes) {
  std::int64_t last = kernels::floor_remainder(offset, runs.length);
  offset = ((offset - last) / runs.length * runs.pitch) + last;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (strides[d] < 0) return false;
    last += strides[d] % runs.length * (sizes[d] - 1);
    strides[d] = (strides[d] / runs.length * runs.pitch) + (strides[d] % runs.length);
  }
  return last < runs.length;
}

bool spread(Runs runs, Formula& formula, Formula::Array& array) {
  const Shape& strides = array.place.strides;
  for (std::size_t d = 0; d < strides.size(); ++d) {
    const std::int64_t in_a_run = strides[d] > 0 && runs.length % strides[d] == 0 ? runs.length / strides[d] : 1;
    if (in_a_run > 1 && formula.sizes[d] > in_a_run && formula.sizes[d] % in_a_run == 0) formula.split(d, in_a_run);
  }
  return !array.is_bits && spread(runs, array.place.offset, array.place.strides, formula.sizes);
}

/// Whether a precompiled step takes matrices with gaps. A cross-entropy's gradient must lie as its logits do.
bool takes_gaps(const Rewriter& trace, StepId id) {
  const Step& step = trace.step(id);
  return trace.as<Matmul>(id) || trace.as<CrossEntropy>(id) ||
         ((trace.as<CrossEntropyBackward>(id) || trace.as<CrossEntropyStep>(id)) &&
          step.inputs[0].buffer == step.outputs[0].buffer);
}

std::optional<Step> spread_step(const Rewriter& trace, StepId id, const Value& from, const std::vector<Runs>& all,
                                std::size_t to) {
  Step step = trace.step(id);
  bool fits = true;
  step.for_each_value(
      [&](const Value& own) { fits &= own.buffer != from.buffer || own.layout.dtype == from.layout.dtype; });
  if (std::optional<Formula> formula = formula_of(trace, id)) {
    const auto move = [&](Formula::Array& array) {
      if (array.buffer != from.buffer) return;
      array.buffer = to;
      for (const Runs runs : all) fits = fits && spread(runs, *formula, array);
    };
    for (Node& node : formula->nodes) {
      if (node.kind == Node::Kind::read) move(node.array);
    }
    for (Formula::Output& output : formula->outputs) move(output.array);
    if (!fits || !settle(*formula)) return std::nullopt;
    step = step_of(trace, *formula);
    return step.reads(from.buffer) ? std::nullopt : std::optional{step};
  }
  for (std::vector<Value>* values : {&step.inputs, &step.outputs}) {
    for (auto& [buffer, layout] : *values) {
      if (buffer != from.buffer) continue;
      buffer = to;
      fits &= layout.shape.size() > 1 && std::min(layout.shape.end()[-2], layout.shape.back()) > 1 &&
              std::max(layout.strides.end()[-2], layout.strides.back()) == all[0].length;
      for (const Runs runs : all) fits = fits && spread(runs, layout.offset, layout.strides, layout.shape);
    }
  }
  return fits && takes_gaps(trace, id) ? std::optional{step} : std::nullopt;
}

}  // namespace

std::optional<std::map<StepId, Step>> spread_users(const Rewriter& trace, const Value& value,
                                                   const std::vector<Runs>& runs, std::size_t to) {
  if (!trace.is_temporary(value)) return std::nullopt;
  std::map<StepId, Step> changed;
  for (const std::vector<StepId>& users : {trace.readers(value), trace.writers(value)}) {
    for (const StepId id : users) {
      std::optional<Step> step = spread_step(trace, id, value, runs, to);
      if (!step) return std::nullopt;
      changed[id] = std::move(*step);
    }
  }
  return changed;
}

}  // namespace autograd::detail::passes
