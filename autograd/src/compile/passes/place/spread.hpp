// Leaves gaps in a temporary, by changing the strides of all that use it.
#pragma once

#include <map>
#include <optional>

#include "compile/rewriter.hpp"

namespace autograd::detail::passes {

/// Runs of `length` elements are to start `pitch` apart.
struct Runs {
  std::int64_t length = 0;
  std::int64_t pitch = 0;
};

/// What the steps that use `value`'s buffer become if it is spread by each of `runs` in turn, into buffer `to`. Nothing
/// if one of them cannot take that.
std::optional<std::map<StepId, Step>> spread_users(const Rewriter& trace, const Value& value,
                                                   const std::vector<Runs>& runs, std::size_t to);

}  // namespace autograd::detail::passes
