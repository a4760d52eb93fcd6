// A cast to FP8 waits for the largest magnitude of all its data, and so would be a second pass. But its scale is a
// coarse power of two, and seldom changes. The first pass therefore casts by the last call's scale, and the second
// returns at once if that was right. No result depends on the guess.
#include <algorithm>

#include "compile/passes/fuse/joining.hpp"
#include "compile/passes/passes.hpp"

namespace autograd::detail::passes {
namespace {

/// Smaller data is still in the L2 cache for a second pass.
constexpr std::int64_t least_points = 1 << 23;

/// The outputs of `formula` that depend on what it reads from `buffer`, as updates.
Formula part_that_needs(Formula formula, std::size_t buffer) {
  std::vector<bool> needs;
  needs.reserve(formula.nodes.size());
  for (const Node& node : formula.nodes) {
    needs.push_back((node.kind == Node::Kind::read && node.array.buffer == buffer) ||
                    std::ranges::any_of(node.operands, [&](std::size_t operand) { return needs[operand]; }));
  }
  std::erase_if(formula.outputs, [&](const Formula::Output& output) { return !needs[output.node]; });
  for (Formula::Output& output : formula.outputs) output.is_update = true;
  return formula;
}

/// `scaling` makes a scale from the result of one step, for one other.
void guess_scale(Rewriter& trace, const Match<Op>& step, Formula scaling) {
  const std::size_t scale = step.outputs[0].buffer;
  const std::vector<StepId> readers = trace.readers(step.outputs[0]);
  const auto cast = std::ranges::find_if(readers, [&](StepId id) { return formula_of(trace, id).has_value(); });
  const auto maker = trace.producer<Op>(step.inputs[0]);
  const std::optional<Formula> first = maker ? formula_of(trace, maker->id) : std::nullopt;
  if (!first || cast == readers.end() || !trace.pays(first->volume(first->all()) >= least_points)) return;

  std::optional<Formula> both = joined(*first, *formula_of(trace, *cast));
  if (!both || std::ranges::any_of(both->outputs, &Formula::Output::is_update)) return;
  const std::vector old{maker->id, step.id, *cast};
  Formula again = part_that_needs(*both, scale);
  drop_unread_outputs(trace, {maker->id, *cast}, *both);
  const auto read = std::ranges::find_if(
      both->nodes, [&](const Node& node) { return node.kind == Node::Kind::read && node.array.buffer == scale; });
  const auto peaks =
      std::ranges::find(both->outputs, step.inputs[0].buffer, [](const auto& o) { return o.array.buffer; });
  if (read == both->nodes.end() || peaks == both->outputs.end()) return;

  // The guess is overwritten before it is compared, so it is noted beside each peak.
  constexpr std::int64_t bytes = sizeof(float);
  const std::size_t guess = read->array.buffer = trace.add_buffer({bytes, allocate(bytes, trace.device())});
  const std::size_t noted = trace.add_buffer({both->volume(peaks->array.place.dims()) * bytes});
  both->outputs.push_back({static_cast<std::size_t>(read - both->nodes.begin()), {noted, peaks->array.place}});
  scaling.outputs.push_back({scaling.outputs[0].node, {guess, scaling.outputs[0].array.place}});
  again.unless_equal = {noted, scale};
  if (!settle(*both) || !settle(again) || std::ranges::max(again.nodes, {}, &Node::kind).kind >= Node::Kind::fold)
    return;
  trace.replace_steps(old, {step_of(trace, *both), step_of(trace, scaling), step_of(trace, again)});
}

}  // namespace

void guess_scales(Rewriter& trace) {
  trace.for_each<Op>([&](const Match<Op>& step) {
    if (step.inputs.size() != 1 || step.outputs.size() != 1 || step.outputs[0].layout.numel() != 1) return;
    const std::optional<Formula> formula = formula_of(trace, step.id);
    const Node* const result = formula ? &formula->nodes[formula->outputs[0].node] : nullptr;
    if (result != nullptr && result->function == Function::power_above && result->type == float32)
      guess_scale(trace, step, *formula);
  });
}

}  // namespace autograd::detail::passes
