#include <fmt/ranges.h>

#include <cudnnxx/graph/products.hpp>

#include "backend/convolution.hpp"
#include "backend/operations.hpp"
#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// The node's two inputs are the convolution's input, filter and output in that order, less the one that it computes.
Node convolution_node(std::string_view name, Direction direction, const Convolution& convolution) {
  const auto lower = [direction, parameters = at_least_2d(convolution)](Site& site) {
    const Descriptor first = site.input(0);
    const Descriptor second = site.input(1);
    const Descriptor result = site.result(0);
    if (direction == Direction::forward) return backend::convolution(direction, parameters, first, second, result);
    if (direction == Direction::backward_data)
      return backend::convolution(direction, parameters, result, first, second);
    return backend::convolution(direction, parameters, first, result, second);
  };
  Node node{fmt::format("{}<{}>", name, convolution.to_string()), lower, Axes::images, true};
  if (convolution.padding != convolution.padding_end) {
    node.distrusts = [direction](const Candidate& engine) {
      return !trusts_uneven_padding(direction, engine.numerics);
    };
  }
  return node;
}

}  // namespace

Edge convolve(const Convolution& convolution, const Edge& x, const Edge& w, Location where) {
  const Layout y = convolution.output(x.layout(), w.layout(), where);
  return add_node(convolution_node("convolve", Direction::forward, convolution), {x, w},
                  {like(y, convolution.compute, y.dims(), where)}, where)[0];
}

Edge convolve_backward_data(const Convolution& convolution, const Edge& dy, const Edge& w, const Layout& input,
                            Location where) {
  constexpr std::string_view name = "convolve_backward_data";
  const Layout y = convolution.output(input, w.layout(), where);
  require_dims(name, "dy", dy, y.dims(), where);
  return add_node(convolution_node(name, Direction::backward_data, convolution), {w, dy},
                  {like(y, convolution.compute, input.dims(), where)}, where)[0];
}

Edge convolve_backward_filter(const Convolution& convolution, const Edge& x, const Edge& dy, const Layout& filter,
                              Location where) {
  constexpr std::string_view name = "convolve_backward_filter";
  require_dims(name, "dy", dy, convolution.output(x.layout(), filter, where).dims(), where);
  return add_node(convolution_node(name, Direction::backward_filter, convolution), {x, dy},
                  {like(filter, convolution.compute, filter.dims(), where)}, where)[0];
}

Edge matmul(cudnnDataType_t compute, const Edge& a, const Edge& b, Location where) {
  const Layout left = a.layout();
  const Layout right = b.layout();
  const int rows = left.rank() - 2;
  const int columns = left.rank() - 1;
  require(left.dim(columns) == right.dim(rows), where, "matmul: {} has {} columns, but {} has {} rows", left.dims(),
          left.dim(columns), right.dims(), right.dim(rows));
  std::vector dims = dims_of(left);
  dims[columns] = right.dim(columns);
  for (int axis = 0; axis < rows; ++axis) {
    require(dims[axis] == right.dim(axis) || dims[axis] == 1 || right.dim(axis) == 1, where,
            "matmul: {} and {} differ in dimension {}, and neither is 1 there", left.dims(), right.dims(), axis);
    dims[axis] = std::max(dims[axis], right.dim(axis));
  }
  const Layout by_rows{compute, Order::channels_first, dims, Alignment{}, where};

  const auto lower = [compute](Site& site) {
    const Descriptor first = site.input(0);
    const Descriptor second = site.input(1);
    return backend::matmul(compute, first, second, site.result(0)).finalize();
  };
  return add_node({"matmul", lower, Axes::fixed, true}, {a, b},
                  {Layout{compute, dims, by_rows.strides(), Alignment{}, where}}, where)[0];
}

}  // namespace cudnnxx::detail::builder
