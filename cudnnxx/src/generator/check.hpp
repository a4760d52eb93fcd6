#pragma once

#include "generator/term.hpp"

namespace cudnnxx::detail::generator {

/// Compares what an engine writes on scratch data with what `outputs` give, computed by our own kernels with a bound on
/// each value's error. With `spreads_nan`, a NaN in an input may reach more results than it must, as it does where
/// padding is multiplied or a transform mixes neighbours. The kernels compile in the background until the first call.
[[nodiscard]] Check checker(const Target& target, const std::vector<Slot>& slots, const std::vector<Output>& outputs,
                            bool spreads_nan);

}  // namespace cudnnxx::detail::generator
