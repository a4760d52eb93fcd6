#pragma once

// What the parts of attention's core share: the slots of the passes, and the form in which a pass is lowered.

#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/attention/plan.hpp>

#include "planner/faults.hpp"

namespace cudnnxx::detail::attention {

using Pass = AttentionPass;

/// In the order in which the typed plans pass their operands. Inference ends at y, and training at log_sum_exp. The
/// last two are not the caller's: the backward pass keeps them in the workspace.
namespace slot {
// clang-format off
enum : std::size_t {
  q, k, v, bias, q_lengths, kv_lengths, y,
  seed, offset, log_sum_exp,
  dy, dq, dk, dv, dbias,
  row_sums, dq_sums,
};
// clang-format on
}  // namespace slot

namespace axis {
enum : int { batch, heads, length, head_size };
}

/// One pass as one graph.
struct Kernel : AttentionCall {
  /// The graph has a padding mask that the caller did not ask for, with every sequence at its full length.
  bool full_lengths = false;
};

[[nodiscard]] Kernel kernel_for(Pass pass, const Attention& attention);

/// Which operand's layout the engines cannot take, if any. cuDNN would accept some such and then fault.
[[nodiscard]] std::optional<std::string> objection(const Kernel& kernel);

/// What cuDNN offers for the kernel's graph.
[[nodiscard]] std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target);

/// Checks an engine on the pass's slots. The kernel must have no dropout, and each query must see a key.
[[nodiscard]] Check check_of(const Kernel& kernel, const std::vector<Slot>& slots, const Target& target);

/// The layout of a slot, if the attention has it.
[[nodiscard]] std::optional<Layout> layout_in(const Attention& attention, std::size_t index);

[[nodiscard]] Problem problem_for(Pass pass, const Attention& attention);

}  // namespace cudnnxx::detail::attention
