#pragma once

// The small steps that compose an operation where cuDNN has no single engine for it.

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Operands: from, to. Converts the layout, blends, and then rounds to the type of `to`.
[[nodiscard]] SharedExecutable transform(const Layout& from, const Layout& to, Blending blend = {});

/// Operand: y, in place.
[[nodiscard]] SharedExecutable relu(const Layout& layout);

/// Operands: y, dy, dx.
[[nodiscard]] SharedExecutable relu_backward(const Layout& layout);

/// An operand that an engine gets as a copy in the workspace, in a layout that it can take.
struct Staging {
  std::size_t slot;
  Layout given;
  Layout taken;
  /// `read` is copied in before the engine runs; `write` is copied out after it, with `blend`.
  Use use;
  Blending blend;
};

/// The candidate, whose problem has `slots` slots, with some of its operands staged.
[[nodiscard]] Candidate staged(Candidate candidate, std::size_t slots, std::vector<Staging> stagings);

}  // namespace cudnnxx::detail
