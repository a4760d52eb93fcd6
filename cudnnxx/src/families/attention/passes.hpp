#pragma once

// What the parts of attention's core share: the slots of the passes, and the form in which a pass is lowered.

#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/attention/plan.hpp>

#include "planner/faults.hpp"

namespace cudnnxx::detail::attention {

using Pass = AttentionPass;

/// In the order in which the typed plans pass their operands, with gaps for those that a pass lacks. From row_sums on
/// they are not the caller's, and lie in the workspace.
namespace slot {
// clang-format off
enum : std::size_t {
  q, k, v, bias, q_lengths, kv_lengths, y,
  seed, offset, log_sum_exp,
  dy, dq, dk, dv, dbias,
  sinks, page_table, q_offsets, kv_offsets, dsinks,
  q_descale, k_descale, v_descale, y_scale, y_amax,
  row_sums, dq_sums,
  q_starts, k_starts, v_starts, y_starts,     // where each ragged sequence starts, in elements
  weight_scale, weight_descale, weight_amax,  // of the softmax's result in FP8
  count,
};
// clang-format on
/// How many slots are the caller's.
inline constexpr std::size_t given = row_sums;
}  // namespace slot

namespace axis {
enum : int { batch, heads, length, head_size };
}

/// One pass as one graph, in which every sequence has a place of its own in the batch, even if it is paged or ragged.
struct Kernel : AttentionCall {
  /// As the caller has it, with the tensors as they lie in memory.
  Attention given;
  /// The graph has a padding mask that the caller did not ask for, with every sequence at its full length.
  bool full_lengths = false;
  /// The graph leaves the sinks out, and a later step weighs them in.
  bool defers_sinks = false;
};

[[nodiscard]] bool is_tokens_first(const Layout& x);

[[nodiscard]] Kernel kernel_for(Pass pass, const Attention& attention);

/// Which operand's layout the engines cannot take, if any. cuDNN would accept some such and then fault.
[[nodiscard]] std::optional<std::string> objection(const Kernel& kernel);

/// What cuDNN offers for the kernel's graph.
[[nodiscard]] std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target);

/// Checks an engine on the pass's slots. It knows the causal masks, a bias and padding, in the half types. Each query
/// must see a key.
[[nodiscard]] Check check_of(const Kernel& kernel, const std::vector<Slot>& slots, const Target& target);

/// The layout of a slot, if the attention has it.
[[nodiscard]] std::optional<Layout> layout_in(const Attention& attention, std::size_t index);

/// The engine on the caller's slots, between the steps that must be taken for it.
[[nodiscard]] SharedExecutable complete(const Kernel& kernel, const Target& target, SharedExecutable engine);

[[nodiscard]] Problem problem_for(Pass pass, const Attention& attention);

}  // namespace cudnnxx::detail::attention
