// Hands a program to the planner, and runs its plan.

#include <algorithm>
#include <array>
#include <set>

#include <cudnnxx/batch_norm/plan.hpp>

#include "generator/check.hpp"
#include "graph/fused.hpp"
#include "graph/staging.hpp"
#include "graph/steps.hpp"
#include "planner/checks.hpp"
#include "planner/planner.hpp"

namespace cudnnxx::detail::builder {

namespace {

void validate(const Program& program) {
  require(!program.nodes.empty(), "the graph has no output");
  for (const Node& node : program.nodes) {
    require(std::ranges::any_of(node.results,
                                [&](std::size_t id) { return program.is_used(id) || program.tensors[id].is_needless; }),
            "the result of {} is neither used nor an output, in {}", node.name, program.to_string());
    if (const auto& result = node.unusable) {
      require(!program.is_used(node.results[result->first]), "{}: {}", node.name, result->second);
    }
  }
  for (std::size_t id = 0; id < program.tensors.size(); ++id) {
    const Tensor& tensor = program.tensors[id];
    if (tensor.storage == Storage::none || tensor.storage == Storage::constant) continue;
    const Slot& slot = program.slots[tensor.slot];
    require(tensor.storage != Storage::updated || program.uses(id) == 1,
            "{} must be updated by one operation, but {} do", slot.name, program.uses(id));
    require(slot.use == Use::write || tensor.is_needless || program.uses(id) > 0, "the input {} is never used, in {}",
            slot.name, program.to_string());
  }
}

/// Lets each output replace the inputs from which only pointwise operations lead to it, and to no output of another
/// shape. Each element of such an input is read just before the outputs' elements in its place are written.
void allow_in_place(Program& program) {
  for (std::size_t id = 0; id < program.tensors.size(); ++id) {
    const Tensor& input = program.tensors[id];
    if (input.storage != Storage::operand || program.slots[input.slot].use != Use::read) continue;
    std::set reached{id};
    bool is_pointwise = true;
    for (const Node& node : program.nodes) {
      if (std::ranges::none_of(node.inputs, [&](std::size_t read) { return reached.contains(read); })) continue;
      is_pointwise &= node.axes == Axes::any &&
                      std::ranges::equal(program.tensors[node.results[0]].layout.dims(), input.layout.dims());
      reached.insert(node.results.begin(), node.results.end());
    }
    for (const std::size_t result : reached) {
      const Tensor& output = program.tensors[result];
      if (is_pointwise && result != id && output.storage == Storage::operand &&
          generator::same_memory(output.layout, input.layout)) {
        program.slots[output.slot].may_replace.push_back(input.slot);
      }
    }
  }
}

}  // namespace

Problem problem_of(const Program& program, const Policy& policy) {
  validate(program);
  const auto folded = std::make_shared<Program>(without_casts(program));
  allow_in_place(*folded);
  const auto candidates = [program, folded, policy](const Target& target, Search search) {
    std::vector<Candidate> all = fused_candidates(program, target, search);
    // The planner asks for the longer list when none on the short one will do.
    if (search == Search::timed || std::ranges::all_of(all, [](const Candidate& c) { return c.fault.has_value(); })) {
      std::ranges::move(staged_candidates(program, target, search), std::back_inserter(all));
      std::ranges::move(stepwise_candidates(folded, target, policy), std::back_inserter(all));
    }
    return all;
  };
  const auto make_check = [folded](const Target& target) {
    const auto spreads_nan = [](const Node& node) { return node.axes == Axes::images || node.normalizes; };
    return checker(target, folded->slots, outputs_of(*folded), std::ranges::any_of(folded->nodes, spreads_nan));
  };
  return {folded->to_string(), folded->slots, candidates, 1, make_check};
}

SharedPlan plan_graph(HandleView handle, const Builder& graph, const Policy& policy) {
  return make_plan(handle, problem_of(graph.program(), policy), policy);
}

BoundPlan::BoundPlan(SharedPlan state, const Builder& graph)
    : Plan{std::move(state)},
      readers_{graph.program().readers},
      averaging_factors_{graph.program().averaging_factors} {}
BoundPlan::BoundPlan(const BoundPlan& other) = default;
BoundPlan& BoundPlan::operator=(const BoundPlan& other) = default;
BoundPlan::~BoundPlan() = default;

void BoundPlan::read_and_run(HandleView handle, const void* operands, DeviceSpan<std::byte> workspace) const {
  std::array<Memory, max_slots> memory;
  std::ranges::transform(readers_, memory.begin(), [&](Reader read) { return read(operands); });
  for (const std::size_t slot : averaging_factors_) {
    check_averaging_factor(*static_cast<const float*>(memory[slot].data));
  }
  run(handle, std::span{memory}.first(readers_.size()), workspace);
}

}  // namespace cudnnxx::detail::builder
