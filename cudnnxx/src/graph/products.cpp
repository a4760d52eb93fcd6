#include <fmt/ranges.h>

#include <cudnnxx/graph/products.hpp>

#include "backend/operations.hpp"
#include "base/convolution.hpp"
#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "generator/products.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// The node's two inputs are the convolution's input, filter and output in that order, less the one that it computes.
Node convolution_node(std::string_view name, const ConvolutionProblem& problem, const Layout& sums) {
  const auto lower = [direction = problem.direction, parameters = at_least_2d(problem.convolution)](Site& site) {
    const Descriptor first = site.input(0);
    const Descriptor second = site.input(1);
    const Descriptor result = site.result(0);
    if (direction == Direction::forward) return backend::convolution(direction, parameters, first, second, result);
    if (direction == Direction::backward_data)
      return backend::convolution(direction, parameters, result, first, second);
    return backend::convolution(direction, parameters, first, result, second);
  };
  const auto define = [problem, sums](const Terms& inputs) {
    return Terms{generator::convolution(problem.direction, problem.convolution, inputs[0], inputs[1], sums)};
  };
  return {.name = fmt::format("{}<{}>", name, problem.convolution.to_string()),
          .lower = lower,
          .axes = Axes::images,
          .multiplies = true,
          .subject = problem,
          .define = define};
}

/// By number, since older headers lack the names.
Descriptor describe_grouped(Site& site) {
  if (loaded_cudnn_version() < Version{9, 18}) throw NotSupported{"a grouped product needs cuDNN 9.18 or later"};
  const auto attribute = [](int place) { return static_cast<backend::Attribute>(2900 + place); };
  constexpr int in_order = 0;
  Descriptor operation{static_cast<cudnnBackendDescriptorType_t>(42), "a grouped product"};
  operation.set_raw(attribute(0), static_cast<cudnnBackendAttributeType_t>(30), 1, &in_order)
      .set(attribute(1), CUDNN_DATA_FLOAT);
  for (const int input : {0, 1, 2}) operation.set(attribute(2 + input), site.input(input));
  return operation.set(attribute(5), site.result(0)).finalize();
}

}  // namespace

Edge convolve(const Convolution& convolution, const Edge& x, const Edge& w) {
  const Layout y = convolution.output(x.layout(), w.layout());
  const Layout sums = like(y, convolution.compute, y.dims());
  const ConvolutionProblem problem{Direction::forward, convolution, x.layout(), w.layout(), y};
  return add_node(convolution_node("convolve", problem, sums), {x, w}, {sums})[0];
}

Edge convolve_backward_data(const Convolution& convolution, const Edge& dy, const Edge& w, const Layout& input) {
  constexpr std::string_view name = "convolve_backward_data";
  const Layout y = convolution.output(input, w.layout());
  require_dims(name, "dy", dy, y.dims());
  const Layout sums = like(y, convolution.compute, input.dims());
  const ConvolutionProblem problem{Direction::backward_data, convolution, like(y, dy.layout().type(), input.dims()),
                                   w.layout(), dy.layout()};
  return add_node(convolution_node(name, problem, sums), {w, dy}, {sums})[0];
}

Edge convolve_backward_filter(const Convolution& convolution, const Edge& x, const Edge& dy, const Layout& filter) {
  constexpr std::string_view name = "convolve_backward_filter";
  require_dims(name, "dy", dy, convolution.output(x.layout(), filter).dims());
  const Layout sums = like(filter, convolution.compute, filter.dims());
  const ConvolutionProblem problem{Direction::backward_filter, convolution, x.layout(), filter, dy.layout()};
  return add_node(convolution_node(name, problem, sums), {x, dy}, {sums})[0];
}

Edge matmul(cudnnDataType_t compute, const Edge& a, const Edge& b) {
  const Layout left = a.layout();
  const Layout right = b.layout();
  const int rows = left.rank() - 2;
  const int columns = left.rank() - 1;
  require(left.dim(columns) == right.dim(rows), "matmul: {} has {} columns, but {} has {} rows", left.dims(),
          left.dim(columns), right.dims(), right.dim(rows));
  std::vector dims = dims_of(left);
  dims[columns] = right.dim(columns);
  for (int axis = 0; axis < rows; ++axis) {
    require(dims[axis] == right.dim(axis) || dims[axis] == 1 || right.dim(axis) == 1,
            "matmul: {} and {} differ in dimension {}, and neither is 1 there", left.dims(), right.dims(), axis);
    dims[axis] = std::max(dims[axis], right.dim(axis));
  }
  const Layout by_rows{compute, Order::channels_first, dims, Alignment{}};

  const auto lower = [compute](Site& site) {
    const Descriptor first = site.input(0);
    const Descriptor second = site.input(1);
    return backend::matmul(compute, first, second, site.result(0)).finalize();
  };
  const Layout sums{compute, dims, by_rows.strides(), Alignment{}};
  const auto define = [sums](const Terms& inputs) { return Terms{generator::matmul(inputs[0], inputs[1], sums)}; };
  const Node node{.name = "matmul", .lower = lower, .axes = Axes::fixed, .multiplies = true, .define = define};
  return add_node(node, {a, b}, {sums})[0];
}

Edge grouped_matmul(const Edge& x, const Edge& weights, const Edge& starts) {
  constexpr std::string_view name = "grouped_matmul";
  const std::int64_t rows = x.layout().dim(1), columns = weights.layout().dim(2);
  require_dims(name, "x", x, std::vector<std::int64_t>{1, rows, weights.layout().dim(1)});
  require_dims(name, "starts", starts, std::vector<std::int64_t>{weights.layout().dim(0), 1, 1});
  const Tensor given = starts.program->tensors[starts.id];
  require(given.storage == Storage::operand && starts.program->slots[given.slot].use == Use::read,
          "{}: starts must be an input of the graph", name);
  const Layout sums{CUDNN_DATA_FLOAT, std::vector<std::int64_t>{1, rows, columns},
                    std::vector<std::int64_t>{rows * columns, columns, 1}, Alignment{}};
  const auto define = [sums](const Terms& inputs) {
    return Terms{generator::grouped_matmul(inputs[0], inputs[1], inputs[2], sums)};
  };
  const Node node{
      .name = std::string{name}, .lower = describe_grouped, .axes = Axes::fixed, .is_grouped = true, .define = define};
  const Edge result = add_node(node, {x, weights, starts}, {sums})[0];
  std::optional<std::int64_t>& limit = starts.program->slots[given.slot].rises_to;
  limit = std::min(limit.value_or(rows), rows);
  return result;
}

}  // namespace cudnnxx::detail::builder
