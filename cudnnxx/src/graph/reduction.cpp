#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/graph/reduction.hpp>

#include "backend/operations.hpp"
#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

struct Operator {
  std::string_view name;
  backend::ReductionOperator mode;
  generator::Fold fold;
};

/// By `Reduction`.
constexpr std::array<Operator, 4> operators{{
    {"sum", CUDNN_REDUCE_TENSOR_ADD, generator::Fold::sum},
    {"min", CUDNN_REDUCE_TENSOR_MIN, generator::Fold::min},
    {"max", CUDNN_REDUCE_TENSOR_MAX, generator::Fold::max},
    {"abs_max", CUDNN_REDUCE_TENSOR_AMAX, generator::Fold::max},
}};

}  // namespace

Edge reduce(graph::Reduction reduction, const Edge& x, std::span<const int> axes) {
  const Operator& chosen = entry(operators, reduction);
  const Layout input = x.layout();
  std::vector dims = dims_of(input);
  require(!axes.empty(), "reduce: no axis is given");
  for (const int axis : axes) {
    require(axis >= 0 && axis < input.rank(), "reduce: {} has no axis {}", input.dims(), axis);
    require(std::ranges::count(axes, axis) == 1, "reduce: axis {} is given twice", axis);
    dims[axis] = 1;
  }
  const auto lower = [mode = chosen.mode](Site& site) {
    const Descriptor from = site.input(0);
    return backend::reduction(mode, from, site.result(0));
  };
  const auto define = [reduction, fold = chosen.fold, dims](const Terms& inputs) {
    const bool takes_sizes = reduction == graph::Reduction::abs_max;
    return Terms{
        generator::reduce(fold, takes_sizes ? arithmetic("fabsf(a)", inputs, generator::exact) : inputs[0], dims)};
  };
  return add_node(
      {.name = fmt::format("reduce<{}>", chosen.name), .lower = lower, .axes = Axes::reduced, .define = define}, {x},
      {like(input, CUDNN_DATA_FLOAT, dims)})[0];
}

std::array<Edge, 2> statistics(const Edge& x) {
  const auto lower = [](Site& site) {
    return Descriptor{CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR, "the generation of statistics"}
        .set(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_GENSTATS_SUM_SQSUM)
        .set(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_OPERATION_GENSTATS_XDESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, site.result(0))
        .set(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, site.result(1))
        .finalize();
  };
  const Layout sums = per_channel(x.layout());
  const auto define = [sums](const Terms& inputs) {
    const auto total = [&](const Term& values) { return generator::reduce(generator::Fold::sum, values, sums.dims()); };
    return Terms{total(inputs[0]), total(inputs[0] * inputs[0])};
  };
  const std::vector results =
      add_node({.name = "statistics", .lower = lower, .axes = Axes::images, .define = define}, {x}, {sums, sums});
  return {results[0], results[1]};
}

}  // namespace cudnnxx::detail::builder
