#include "generator/windows.hpp"

#include <algorithm>

namespace cudnnxx::detail::generator {

namespace {

/// Reads what lies under each tap of a window or, going `back`, the window that has an element under each tap.
Read at_taps(const Pooling& pooling, const Term& x, bool back = false) {
  Read read{x, {"", ""}};
  for (std::size_t axis = 0; axis < pooling.size.size(); ++axis) {
    read.at.push_back(fmt::format(fmt::runtime(back ? "window_at(i{0} + {3} - r{1}, {2})" : "i{0} * {2} - {3} + r{1}"),
                                  axis + 2, axis, pooling.stride[axis], pooling.padding[axis]));
  }
  return read;
}

std::string tap_number(const Pooling& pooling) {
  std::string number = "0";
  for (std::size_t axis = 0; axis < pooling.size.size(); ++axis) {
    number = fmt::format("({}) * {} + r{}", number, pooling.size[axis], axis);
  }
  return number;
}

/// x over the number of values in each window.
Term shared(const Pooling& pooling, const Term& x, bool counts_padding) {
  if (counts_padding && std::ranges::none_of(pooling.overhang, std::identity{}))
    return x / static_cast<double>(volume(pooling.size));
  std::string count = "1";
  for (std::size_t axis = 0; axis < pooling.size.size(); ++axis) {
    const std::int64_t reach = (pooling.output.dims()[axis + 2] - 1) * pooling.stride[axis] + pooling.size[axis];
    count += fmt::format(" * overlap(i{} * {} - {}, {}, {})", axis + 2, pooling.stride[axis],
                         counts_padding ? 0 : pooling.padding[axis], pooling.size[axis],
                         counts_padding ? reach - pooling.overhang[axis] : pooling.input.dims()[axis + 2]);
  }
  return arithmetic("a / b", {x, tabulate(pooling.output, count)});
}

}  // namespace

Term Pooling::maximum(const Term& x) const { return gather(output, Fold::max, size, "a", {at_taps(*this, x)}); }

Term Pooling::place_of(const Term& maximum, const Term& x) const {
  const Term first = gather(output, Fold::min, size, fmt::format("a == b || a != a ? {} : 255", tap_number(*this)),
                            {at_taps(*this, x), {maximum}}, {.needs_finite = true});
  return map(CUDNN_DATA_INT8, "int(a)", {first}, exact);
}

Term Pooling::maximum_backward(const Term& dy, const Term& places) const {
  return gather(input, Fold::sum, size, fmt::format("uint8(b) == {} ? a : 0", tap_number(*this)),
                {at_taps(*this, dy, true), at_taps(*this, places, true)});
}

Term Pooling::average(const Term& x, bool counts_padding) const {
  return shared(*this, gather(output, Fold::sum, size, "a", {at_taps(*this, x)}), counts_padding);
}

Term Pooling::average_backward(const Term& dy, bool counts_padding) const {
  return gather(input, Fold::sum, size, "a", {at_taps(*this, shared(*this, dy, counts_padding), true)});
}

std::int64_t overhang_of(std::int64_t length, std::int64_t size, std::int64_t stride, std::int64_t padding,
                         std::int64_t padding_end) {
  const std::int64_t left_over = (length + padding + padding_end - size) % stride;
  return left_over > 0 && padding_end + stride - left_over < size ? stride - left_over : 0;
}

Term doubled(const Term& x, const Layout& output) {
  Read corner{x, {"", ""}};
  for (const int axis : {2, 3}) {
    corner.at.push_back(fmt::format("(i{0} + r{1}) / 2 - (i{0} + r{1} == {2})", axis, axis - 2, output.dim(axis)));
  }
  return gather(output, Fold::sum, {2, 2}, "a / 4", {corner});
}

}  // namespace cudnnxx::detail::generator
