// Operations whose results follow from each element's position. Our own kernels fold them into their neighbours'
// indexing, where cuDNN's engines for Hopper take them in only a few patterns.

#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/graph/random.hpp>
#include <cudnnxx/graph/shape.hpp>

#include "base/layouts.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// As `generator::Read::at` has them. None may hold a space, since all are in range.
using Coordinates = std::vector<std::string>;

/// A formula of one element of each input, which is at these coordinates.
Edge gathered(std::string name, const Layout& result, const std::string& formula, const std::vector<Edge>& inputs,
              const std::vector<Coordinates>& places, generator::Tolerance tolerance = generator::exact) {
  const auto define = [=](const Terms& terms) {
    std::vector<generator::Read> reads(terms.size());
    for (std::size_t i = 0; i < terms.size(); ++i) reads[i] = {terms[i], places[i]};
    return Terms{gather(result, generator::Fold::none, {}, formula, std::move(reads), tolerance)};
  };
  return add_node({.name = std::move(name), .axes = Axes::fixed, .define = define}, inputs, {result})[0];
}

Coordinates along(int axis, std::string coordinate) {
  Coordinates at(axis);
  at.push_back(std::move(coordinate));
  return at;
}

Layout by_rows(cudnnDataType_t type, Ints dims) {
  return {type, dims, Layout{type, Order::channels_first, dims, Alignment{}}.strides(), Alignment{}};
}

/// How many elements come before the one that is computed, by rows.
std::string position_in(Ints dims) {
  std::string position = "0";
  for (std::size_t axis = 0; axis < dims.size(); ++axis)
    position = fmt::format("({}*{}+i{})", position, dims[axis], axis);
  return position;
}

void require_axis(std::string_view operation, const Layout& x, std::int64_t axis) {
  require(axis >= 0 && axis < x.rank(), "{}: {} has no axis {}", operation, x.dims(), axis);
}

}  // namespace

Edge concat(const Edge& a, const Edge& b, int axis) {
  const Layout first = a.layout();
  require_axis("concat", first, axis);
  std::vector dims = dims_of(first);
  dims[axis] = b.layout().dim(axis);
  require_dims("concat", "the second value", b, dims);
  const std::int64_t length = first.dim(axis);
  dims[axis] += length;
  const auto text = [&](std::string_view pattern) { return fmt::format(fmt::runtime(pattern), axis, length); };
  return gathered(text("concat<{0}>"), like(first, first.type(), dims), text("i{0} < {1} ? a : b"), {a, b},
                  {along(axis, text("i{0}<{1}?i{0}:0")), along(axis, text("i{0}<{1}?0:i{0}-{1}"))});
}

Edge slice(const Edge& x, const graph::Range& range) {
  const auto [axis, start, stop, step] = range;
  const Layout whole = x.layout();
  require_axis("slice", whole, axis);
  const std::string name = fmt::format("slice<axis {}, from {} to {} by {}>", axis, start, stop, step);
  require(start >= 0 && start < stop && stop <= whole.dim(axis) && step >= 1,
          "{}: the range must rise, by 1 or more, and lie within {}", name, whole.dims());
  std::vector dims = dims_of(whole);
  dims[axis] = (stop - start - 1) / step + 1;
  return gathered(name, like(whole, whole.type(), dims), "a", {x},
                  {along(axis, fmt::format("{}+i{}*{}", start, axis, step))});
}

Edge reshape(const Edge& x, Ints dims) {
  const Layout from = by_rows(x.layout().type(), x.layout().dims());
  const Layout to = by_rows(from.type(), dims);
  require(from.count() == to.count(), "reshape: {} has {} elements, but {} has {}", from.dims(), from.count(), dims,
          to.count());
  Coordinates at(from.rank());
  for (int axis = 0; axis < from.rank(); ++axis) {
    at[axis] = fmt::format("{}/{}%{}", position_in(dims), from.strides()[axis], from.dim(axis));
  }
  return gathered("reshape", to, "a", {x}, {at});
}

Edge permute(const Edge& x, Ints axes) {
  const Layout from = x.layout();
  require(std::ssize(axes) == from.rank(), "permute: {} must name each axis of {}", axes, from.dims());
  std::vector<std::int64_t> dims;
  Coordinates at(axes.size());
  for (const std::int64_t axis : axes) {
    require_axis("permute", from, axis);
    require(at[axis].empty(), "permute: axis {} is given twice", axis);
    at[axis] = fmt::format("i{}", dims.size());
    dims.push_back(from.dims()[axis]);
  }
  return gathered(fmt::format("permute<{}>", axes), by_rows(from.type(), dims), "a", {x}, {at});
}

Edge random(graph::Distribution distribution, const Layout& shape, const Edge& seed, const Edge& offset) {
  struct Draw {
    std::string_view name, formula;
    generator::Tolerance tolerance;
  };
  static constexpr std::array<Draw, 2> draws{{
      {"uniform", "philox(a, b, {0}, 0)", generator::exact},
      {"normal", "sqrtf(-2 * logf(1 - philox(a, b, {0}, 0))) * cosf(6.2831853F * philox(a, b, {0}, 1))",
       generator::approximate},
  }};
  const Draw& draw = entry(draws, distribution);
  const std::vector<std::int64_t> one(shape.rank(), 1);
  require_dims("random", "the seed", seed, one);
  require_dims("random", "the offset", offset, one);
  return gathered(fmt::format("random<{}>", draw.name), like(shape, CUDNN_DATA_FLOAT, shape.dims()),
                  fmt::format(fmt::runtime(draw.formula), position_in(shape.dims())), {seed, offset}, {{}, {}},
                  draw.tolerance);
}

}  // namespace cudnnxx::detail::builder
