#pragma once

#include "compile/passes/fuse/formulas.hpp"

namespace autograd::detail::passes {

/// One of the few boolean nodes through which alone `formula` uses its node `read`, with nothing but constants.
std::optional<std::size_t> condition_on(const Formula& formula, std::size_t read);

}  // namespace autograd::detail::passes
