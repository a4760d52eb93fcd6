#include "generator/products.hpp"

#include "base/layouts.hpp"

namespace cudnnxx::detail::generator {

namespace {

/// Each element of a factor is read many times, so one that is computed is stored first. So is one whose `inner` axis,
/// along which neighbouring threads read, is not the innermost in memory, if the product is large enough to gain.
Term factor(const Term& x, const Layout& result, std::optional<int> inner = {}) {
  constexpr std::size_t large = 1 << 20;
  const bool turns = inner && x->strides[*inner] != 1 && result.count() >= large;
  if (x->slot && !turns) return x;
  std::vector order = axes_by_stride(x->strides);
  if (turns) std::erase(order, *inner), order.push_back(*inner);
  return staged(x, Layout{x->type, x->dims, packed_strides(x->dims, order), Alignment{}});
}

Term sum_of_products(const Layout& result, Extents loops, Read a, Read b) {
  return gather(result, Fold::sum, std::move(loops), "a * b", {std::move(a), std::move(b)});
}

}  // namespace

Term convolution(Direction direction, const Convolution& parameters, const Term& a, const Term& b,
                 const Layout& result) {
  const bool forward = direction == Direction::forward;
  const bool of_filter = direction == Direction::backward_filter;
  const Extents filter = of_filter ? dims_of(result) : (forward ? b : a)->dims;
  const std::int64_t inputs = filter[1];
  const std::int64_t outputs = filter[0] / parameters.groups;

  // The loops are over the taps and then a group's channels or, for the filter, over the output's pixels and the batch.
  const std::string last = fmt::format("r{}", parameters.rank);
  std::vector<std::string> x(2), w(2), y(2);
  Extents loops;
  for (int axis = 0; axis < parameters.rank; ++axis) {
    const std::string own = fmt::format("i{}", axis + 2);
    const std::string counter = fmt::format("r{}", axis);
    const std::string tap = of_filter ? own : counter;
    const std::string step =
        parameters.mode == ConvolutionMode::convolution ? fmt::format("({} - {})", filter[axis + 2] - 1, tap) : tap;
    const std::string shift = fmt::format("({} * {} - {})", step, parameters.dilation[axis], parameters.padding[axis]);
    loops.push_back(of_filter ? b->dims[axis + 2] : filter[axis + 2]);
    x.push_back(fmt::format("{} * {} + {}", of_filter ? counter : own, parameters.stride[axis], shift));
    w.push_back(tap);
    y.push_back(of_filter ? counter : fmt::format("window_at({} - {}, {})", own, shift, parameters.stride[axis]));
  }
  // The channel `within` of the group that channel `of` on the other side is in.
  const auto in_group = [](std::string_view of, std::int64_t theirs, std::int64_t ours, std::string_view within) {
    return fmt::format("{}/{}*{}+{}", of, theirs, ours, within);
  };
  if (forward) {
    loops.push_back(inputs);
    x[1] = in_group("i1", outputs, inputs, last);
    w[0] = "i1", w[1] = last;
    const std::optional inner = result.strides()[1] == 1 ? std::optional{0} : std::nullopt;
    return sum_of_products(result, loops, {factor(a, result), x}, {factor(b, result, inner), w});
  }
  if (of_filter) {
    loops.push_back(a->dims[0]);
    x[0] = y[0] = last;
    x[1] = in_group("i0", outputs, inputs, "i1"), y[1] = "i0";
    return sum_of_products(result, loops, {factor(a, result), x}, {factor(b, result), y});
  }
  loops.push_back(outputs);
  w[0] = y[1] = in_group("i1", inputs, outputs, last);
  w[1] = fmt::format("i1%{}", inputs);
  return sum_of_products(result, loops, {factor(a, result), w}, {factor(b, result), y});
}

Term matmul(const Term& a, const Term& b, const Layout& result) {
  const int columns = result.rank() - 1;
  std::vector<std::string> left(result.rank()), right(result.rank());
  left[columns] = right[columns - 1] = "r0";
  return sum_of_products(result, {a->dims[columns]}, {factor(a, result), left}, {factor(b, result, columns), right});
}

Term grouped_matmul(const Term& x, const Term& matrices, const Term& starts, const Layout& result) {
  const Term reached = gather(packed(CUDNN_DATA_INT32, Order::channels_first, {1, result.dim(1), 1}), Fold::sum,
                              {starts->dims[0]}, "a <= i1", {{starts, {"r0"}}});
  return gather(result, Fold::sum, {x->dims[2]}, "b * c",
                {{reached}, {factor(matrices, result), {"a - 1", "r0"}}, {factor(x, result), {"", "", "r0"}}});
}

}  // namespace cudnnxx::detail::generator
