#pragma once

// What the normalisations compute. The inputs and results of each are those of its node, in their order.

#include <cudnnxx/graph/norm.hpp>

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// From x, scale, (bias), epsilon, (factor, running mean, running variance).
[[nodiscard]] Terms norm_terms(Norm norm, const generator::Extents& statistics, const Terms& inputs);
/// From x, dy, scale, (mean), inv_std.
[[nodiscard]] Terms norm_gradient_terms(Norm norm, const Terms& inputs);
/// From sum, square_sum, scale, bias, epsilon, (factor, running mean, running variance).
[[nodiscard]] Terms finalize_terms(std::int64_t count, const Terms& inputs);
/// From x, dy, scale, mean, inv_std.
[[nodiscard]] Terms weight_gradient_terms(const Terms& inputs);

}  // namespace cudnnxx::detail::builder
