#include "graph/staging.hpp"

#include <algorithm>
#include <map>

#include "base/layouts.hpp"
#include "generator/steps.hpp"
#include "graph/fused.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// From its first operand to its second.
SharedExecutable copier(const Layout& from, const Layout& to, const Target& target) {
  if (generator::same_memory(from, to)) return copy_bytes(to.size_bytes());
  const std::vector<Slot> slots{{"from", from}, {"to", to, Use::write}};
  return generator::kernels_for({{generator::operand(0, slots[0]), generator::operand(1, slots[1])}}, slots, target);
}

}  // namespace

std::vector<Candidate> staged_candidates(Program program, const Target& target, Search search) {
  if (without_casts(program).nodes.size() < 2 || std::ranges::none_of(program.nodes, &Node::multiplies)) return {};
  std::map<std::size_t, Layout> copies;
  for (Tensor& tensor : program.tensors) {
    const Layout& given = tensor.layout;
    if (tensor.storage != Storage::operand) continue;
    if (given.size() > given.count()) {
      tensor.layout = like(given, given.type(), given.dims());
    } else if (given.alignment() != Alignment{}) {
      tensor.layout = {given.type(), given.dims(), given.strides(), Alignment{}};
    } else {
      continue;
    }
    copies.emplace(tensor.slot, tensor.layout);
  }
  if (copies.empty()) return {};

  const auto between_copies = [slots = program.slots, copies, target](SharedExecutable engine) {
    auto sequence = std::make_shared<Sequence>();
    std::vector<Ref> operands = Ref::to_slots(slots.size());
    for (const auto& [slot, layout] : copies) {
      operands[slot] = sequence->temporary(layout.size_bytes());
      if (slots[slot].use == Use::read)
        sequence->add(copier(slots[slot].layout, layout, target), {{.slot = slot}, operands[slot]});
    }
    sequence->add(std::move(engine), operands);
    for (const auto& [slot, layout] : copies) {
      if (slots[slot].use != Use::read)
        sequence->add(copier(layout, slots[slot].layout, target), {operands[slot], {.slot = slot}});
    }
    return sequence;
  };
  std::vector<Candidate> candidates;
  for (Candidate& engine : fused_candidates(program, target, search)) {
    engine.name += ":staged";
    if (!engine.fault) candidates.push_back(wrapped(std::move(engine), between_copies));
  }
  return candidates;
}

}  // namespace cudnnxx::detail::builder
