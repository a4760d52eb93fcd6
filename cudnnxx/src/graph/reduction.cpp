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
};

/// By `Reduction`.
constexpr std::array<Operator, 4> operators{{
    {"sum", CUDNN_REDUCE_TENSOR_ADD},
    {"min", CUDNN_REDUCE_TENSOR_MIN},
    {"max", CUDNN_REDUCE_TENSOR_MAX},
    {"abs_max", CUDNN_REDUCE_TENSOR_AMAX},
}};

}  // namespace

Edge reduce(graph::Reduction reduction, const Edge& x, std::span<const int> axes, Location where) {
  const Operator& chosen = entry(operators, reduction, where);
  const Layout input = x.layout();
  std::vector dims = dims_of(input);
  require(!axes.empty(), where, "reduce: no axis is given");
  for (const int axis : axes) {
    require(axis >= 0 && axis < input.rank(), where, "reduce: {} has no axis {}", input.dims(), axis);
    require(std::ranges::count(axes, axis) == 1, where, "reduce: axis {} is given twice", axis);
    dims[axis] = 1;
  }
  const auto lower = [mode = chosen.mode](Site& site) {
    const Descriptor from = site.input(0);
    return backend::reduction(mode, from, site.result(0));
  };
  return add_node({fmt::format("reduce<{}>", chosen.name), lower, Axes::reduced}, {x},
                  {like(input, CUDNN_DATA_FLOAT, dims, where)}, where)[0];
}

std::array<Edge, 2> statistics(const Edge& x, Location where) {
  const auto lower = [](Site& site) {
    return Descriptor{CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR, "the generation of statistics"}
        .set(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_GENSTATS_SUM_SQSUM)
        .set(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_OPERATION_GENSTATS_XDESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, site.result(0))
        .set(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, site.result(1))
        .finalize();
  };
  const Layout sums = per_channel(x.layout(), where);
  const std::vector results = add_node({"statistics", lower, Axes::images}, {x}, {sums, sums}, where);
  return {results[0], results[1]};
}

}  // namespace cudnnxx::detail::builder
