#pragma once

#include "device/formula.hpp"

namespace autograd::detail::gpu {

/// The folds down the rows and what waits for them, numbered anew so that many formulas have the same. `arrays` gets
/// the numbers that its arrays have in the whole.
Formula late_part(const Formula& whole, std::vector<std::size_t>& arrays);

}  // namespace autograd::detail::gpu
