#pragma once

// What the parts of attention's core share: the slots of the passes, and the form in which a pass is lowered.

#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/attention/plan.hpp>

#include "backend/graph.hpp"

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
struct Kernel {
  Pass pass;
  /// With only the features and the causal mask that make a difference to this pass.
  Attention attention;
  /// The graph has a padding mask that the caller did not ask for, with every sequence at its full length.
  bool full_lengths = false;
  /// The backward pass adds up dq in float, in whatever order the blocks of keys finish. The other way is repeatable,
  /// but slower, and its workspace may hold the gradient of every score.
  bool accumulates_dq = false;
};

[[nodiscard]] Kernel kernel_for(Pass pass, const Attention& attention);

/// Why the kernel must not be given to cuDNN, which would accept some of these and then fault or compute nonsense.
[[nodiscard]] std::optional<std::string> objection(const Kernel& kernel);

[[nodiscard]] backend::Graph lower(const Kernel& kernel);

/// The layout of a slot, if the attention has it.
[[nodiscard]] std::optional<Layout> layout_in(const Attention& attention, std::size_t index);

[[nodiscard]] Problem problem_for(Pass pass, const Attention& attention);

}  // namespace cudnnxx::detail::attention
