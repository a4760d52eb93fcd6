#include <algorithm>
#include <map>

#include "compile/passes/fuse/joining.hpp"
#include "compile/passes/fuse/sums.hpp"
#include "compile/passes/passes.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/reduce/moments.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd::detail::passes {
namespace {

/// The steps before `id` that it could be fused with, the likeliest first: those that write what it alone reads, or if
/// `widely` any that it reads from, and then the last few that read its largest operands too.
std::vector<StepId> partners_of(const Rewriter& trace, StepId id, bool widely) {
  constexpr std::ptrdiff_t most_siblings = 3;
  std::vector<StepId> partners;
  const auto take_last = [&](const std::vector<StepId>& ids, std::ptrdiff_t count) {
    for (auto end = trace.first_from(ids, id); count-- > 0 && end != ids.begin();) {
      if (std::ranges::count(partners, *--end) == 0) partners.push_back(*end);
    }
  };
  std::int64_t most = 0;
  trace.step(id).for_each_value([&](const Value& value) { most = std::max(most, value.layout.numel()); });
  for (const Value& input : trace.step(id).inputs) {
    const auto& [readers, writers] = trace.users(input.buffer);
    if (widely || readers.size() == 1) take_last(writers, 1);
  }
  for (const Value& input : trace.step(id).inputs) {
    if (widely && input.layout.numel() == most) take_last(trace.users(input.buffer).readers, most_siblings);
  }
  return partners;
}

void fuse_with_partners(Rewriter& trace, StepId id, bool widely) {
  for (std::optional next = id; next;) {
    id = *std::exchange(next, std::nullopt);
    const std::optional<Formula> formula = formula_of(trace, id);
    if (!formula) return;
    for (const StepId partner : partners_of(trace, id, widely)) {
      next = fuse_steps(trace, partner, id, formula);
      if (next) break;
    }
  }
}

bool has_folds(const Rewriter& trace, StepId id) {
  const auto fused = trace.as<Fused>(id);
  return fused ? std::ranges::count(fused->op.formula().nodes, Node::Kind::fold, &Node::kind) > 0
               : trace.as<Reduce>(id).has_value();
}

void write_in_parts(Rewriter& trace, const Match<Cat>& cat) {
  const auto maker_of = [&](const Step& copy) -> std::optional<StepId> {
    const auto maker = trace.producer<Op>(copy.inputs[0]);
    return maker && formula_of(trace, maker->id) ? std::optional{maker->id} : std::nullopt;
  };
  // The steps that write one buffer keep their order, so the copies take that of their makers.
  std::multimap<std::uint64_t, Step> copies;
  Value slice = cat.outputs[0];
  for (const Value& part : cat.inputs) {
    slice.layout.shape = part.layout.shape;
    const Step copy{
        std::make_shared<const Pointwise>(conversion(part.layout.dtype, slice.layout.dtype)), {part}, {slice}};
    const std::optional<StepId> maker = maker_of(copy);
    copies.emplace(maker ? trace.position(*maker) : UINT64_MAX, copy);
    slice.layout.offset += part.layout.shape[cat.op.dim] * slice.layout.strides[cat.op.dim];
  }
  std::vector<Step> steps;
  for (const auto& [position, copy] : copies) steps.push_back(copy);
  const StepId first = trace.newest() + 1;
  if (copies.begin()->first == UINT64_MAX || !trace.replace_steps({cat.id}, steps)) return;
  for (std::size_t k = 0; k < steps.size(); ++k) {
    if (const std::optional<StepId> maker = maker_of(steps[k]))
      fuse_steps(trace, *maker, first + k, formula_of(trace, first + k));
  }
}

}  // namespace

void fuse_chains(Rewriter& trace) {
  for (const StepId id : trace.steps()) fuse_with_partners(trace, id, false);
}

void fuse_neighbours(Rewriter& trace) {
  for (const StepId id : trace.steps()) fuse_with_partners(trace, id, true);
  // Its kernel is generated in any case, and as a formula's it is compiled beside the others.
  trace.for_each<Moments>([&](const Match<Moments>& step) {
    if (const std::optional<Formula> formula = formula_of(trace, step.id)) replace_by(trace, {step.id}, *formula);
  });
}

void share_sums(Rewriter& trace) {
  for (;;) {
    bool has_shared = false;
    for (const StepId id : trace.steps()) {
      if (!trace.is_live(id) || !has_folds(trace, id)) continue;
      const auto shares = [&](StepId partner) { return has_folds(trace, partner) && share_pass(trace, partner, id); };
      has_shared |= std::ranges::any_of(partners_of(trace, id, true), shares);
    }
    if (!has_shared) return;
    for (const auto pass : {fuse_neighbours, recompute_values, remove_dead_steps, fuse_neighbours}) pass(trace);
  }
}

void repeat_small_kernels(Rewriter& trace) {
  constexpr std::int64_t most_points = 1 << 21;
  for (const StepId id : trace.steps()) {
    const std::optional<Formula> maker = formula_of(trace, id);
    if (!maker || maker->row_rank > 0 || maker->outputs.size() != 1 || maker->outputs[0].is_update) continue;
    const auto reader = trace.only_reader<Op>(trace.step(id).outputs[0]);
    const std::optional<Formula> host = reader ? formula_of(trace, reader->id) : std::nullopt;
    if (!host || !trace.pays(host->volume(host->all()) <= most_points)) continue;
    std::optional<Formula> both = joined(*maker, *host, true);
    if (!both) continue;
    drop_unread_outputs(trace, {id, reader->id}, *both);
    if (settle(*both)) replace_by(trace, {id, reader->id}, *both);
  }
}

void fuse_counters(Rewriter& trace) {
  std::optional<StepId> counters;
  trace.for_each<Pointwise>([&](const Match<Pointwise>& step) {
    const Value& count = step.outputs[0];
    if (!step.op.in_place || count.layout.numel() != 1 || trace.users(count.buffer).readers.size() != 1) return;
    counters =
        (counters ? fuse_steps(trace, *counters, step.id, formula_of(trace, step.id)) : std::nullopt).value_or(step.id);
  });
}

void generate_irregular_steps(Rewriter& trace) {
  for (const StepId id : trace.steps()) {
    const std::optional<Formula> formula = trace.as<Fused>(id) ? std::nullopt : formula_of(trace, id);
    if (!formula || formula->sizes.size() < 2 || has_folds(trace, id)) continue;
    bool is_irregular = formula->sizes.back() % 8 != 0;
    formula->for_each_array(
        [&](const Formula::Array& array, DType) { is_irregular |= array.place.strides.back() > 1; });
    if (is_irregular && trace.pays(formula->volume(formula->all()) > Formula::large)) replace_by(trace, {id}, *formula);
  }
}

void write_cats_in_parts(Rewriter& trace) {
  trace.for_each<Cat>([&](const Match<Cat>& cat) { write_in_parts(trace, cat); });
}

}  // namespace autograd::detail::passes
