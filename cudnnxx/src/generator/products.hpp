#pragma once

// Convolutions and matrix products by their definitions: the reference for cuDNN's, and the last resort.

#include <cudnnxx/convolution/operands.hpp>

#include "generator/term.hpp"

namespace cudnnxx::detail::generator {

/// a and b are the convolution's input, filter and output in that order, less the one that is computed.
[[nodiscard]] Term convolution(Direction direction, const Convolution& parameters, const Term& a, const Term& b,
                               const Layout& result);

[[nodiscard]] Term matmul(const Term& a, const Term& b, const Layout& result);
/// Each row of x takes the last of the matrices whose start it has reached.
[[nodiscard]] Term grouped_matmul(const Term& x, const Term& matrices, const Term& starts, const Layout& result);

}  // namespace cudnnxx::detail::generator
