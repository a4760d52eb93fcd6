#pragma once

// A transform reaches a misaligned tensor through a copy in that tensor's type, and blends afterwards. Coming from a
// wider type, that would round and clamp too early, so such a blend is made into an aligned copy of the tensor.

#include "classic/elementwise.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::operations {

[[nodiscard]] inline bool needs_realigning(cudnnDataType_t from, const Layout& to, Blending blend) {
  return from != to.type() && to.alignment() != Alignment{} && blend != Blending{};
}

[[nodiscard]] inline Layout fully_aligned(const Layout& layout) {
  return {layout.type(), layout.dims(), layout.strides(), Alignment{}, Location::current()};
}

/// The candidate with the operand in `slot` copied to `fully_aligned` memory before it runs, and back after it.
[[nodiscard]] inline Candidate realigned(Candidate candidate, std::span<const Slot> slots, std::size_t slot) {
  return wrapped(std::move(candidate),
                 [count = slots.size(), slot, given = slots[slot].layout](SharedExecutable inner) {
                   auto sequence = std::make_shared<Sequence>();
                   std::vector<Ref> operands = Ref::to_slots(count);
                   operands[slot] = sequence->temporary(given.size_bytes());
                   sequence->add(transform(given, fully_aligned(given)), {{.slot = slot}, operands[slot]});
                   sequence->add(std::move(inner), operands);
                   sequence->add(transform(fully_aligned(given), given), {operands[slot], {.slot = slot}});
                   return sequence;
                 });
}

}  // namespace cudnnxx::detail::operations
