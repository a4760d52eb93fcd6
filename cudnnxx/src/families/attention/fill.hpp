#pragma once

// Steps that write a constant to memory. Most have one operand.

#include "planner/problem.hpp"

namespace cudnnxx::detail::attention {

/// Writes `value` to `count` 32-bit integers.
[[nodiscard]] SharedExecutable fill(std::int32_t value, std::size_t count);

/// Zeroes the elements of a tensor of rank 4, and not the gaps between them.
[[nodiscard]] SharedExecutable clear(const Layout& layout);

/// Has no operand, and zeroes the first `bytes` of the workspace that it shares with the other steps.
[[nodiscard]] SharedExecutable clear_workspace(std::size_t bytes);

}  // namespace cudnnxx::detail::attention
