#include "base/layout.hpp"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <numeric>
#include <span>

#include "base/check.hpp"

namespace autograd::detail {
namespace {

/// The dimensions, the outermost first. Nearly every op needs some, so those of the usual ranks are on the stack.
struct Order {
  Order(MemoryFormat format, std::size_t rank) : list(rank, &memory) {
    std::iota(list.begin(), list.end(), 0);
    if (format == MemoryFormat::channels_last && rank > 2) std::rotate(list.begin() + 1, list.begin() + 2, list.end());
  }

  explicit Order(const Layout& layout) : Order(MemoryFormat::contiguous, layout.shape.size()) {
    const Shape& strides = layout.strides;
    std::ranges::sort(list, [&](auto a, auto b) { return strides[a] != strides[b] ? strides[a] > strides[b] : a < b; });
  }

  std::array<std::int64_t, 8> room{};
  std::pmr::monotonic_buffer_resource memory{room.data(), sizeof(room)};
  std::pmr::vector<std::int64_t> list;
};

Layout dense_in(std::span<const std::int64_t> order, Shape shape, DType dtype, Device device) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t place = order.size(); place-- > 0;) {
    const std::int64_t d = order[place];
    require(shape[d] >= 0, "tensor", "expected sizes of at least 0, got {}", shape);
    strides[d] = stride;
    std::int64_t bytes = 0;
    const bool overflows = __builtin_mul_overflow(stride, std::max<std::int64_t>(shape[d], 1), &stride) ||
                           __builtin_mul_overflow(stride, element_size(dtype), &bytes);
    require(!overflows, "tensor", "a {} tensor of shape {} has more bytes than 63 bits can count", dtype, shape);
  }
  return {std::move(shape), std::move(strides), 0, dtype, device};
}

}  // namespace

std::int64_t product(const Shape& shape, std::int64_t first, std::int64_t last) {
  return std::accumulate(shape.begin() + first, shape.begin() + last, std::int64_t{1}, std::multiplies{});
}

std::int64_t Layout::numel() const { return product(shape, 0, std::ssize(shape)); }

bool Layout::is_dense() const { return is_row_major() || has_strides(dense_like(*this).strides); }

bool Layout::is_row_major() const {
  std::int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0; stride *= shape[d]) {
    if (shape[d] != 1 && strides[d] != stride) return numel() == 0;
  }
  return true;
}

bool Layout::is_expanded() const {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] == 0) return true;
  }
  return false;
}

bool Layout::has_strides(const Shape& other_strides) const {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && strides[d] != other_strides[d]) return numel() == 0;
  }
  return true;
}

Shape Layout::order() const {
  const Order dims{*this};
  return {dims.list.begin(), dims.list.end()};
}

Shape order_of(MemoryFormat format, std::size_t rank) {
  const Order dims{format, rank};
  return {dims.list.begin(), dims.list.end()};
}

Layout dense(Shape shape, const Shape& order, DType dtype, Device device) {
  return dense_in(order, std::move(shape), dtype, device);
}

Layout dense(Shape shape, DType dtype, Device device, MemoryFormat format) {
  const Order order{format, shape.size()};
  return dense_in(order.list, std::move(shape), dtype, device);
}

Layout dense_like(const Layout& other) {
  if (other.is_expanded()) return dense(other.shape, other.dtype, other.device);
  return dense_in(Order{other}.list, other.shape, other.dtype, other.device);
}

std::optional<Shape> view_strides(const Layout& from, const Shape& shape) {
  if (from.numel() == 0) return dense(shape, from.dtype, from.device).strides;

  // From the innermost dimension outwards, each new one is cut from a run of old ones that lie evenly in memory.
  Shape strides(shape.size());
  std::int64_t old = std::ssize(from.shape) - 1;
  std::int64_t left_in_run = 1;
  std::int64_t stride = 1;
  for (std::int64_t d = std::ssize(shape) - 1; d >= 0; --d) {
    for (; left_in_run % shape[d] != 0; --old) {
      if (from.shape[old] == 1) continue;
      if (left_in_run == 1) stride = from.strides[old];
      if (from.strides[old] != stride * left_in_run) return std::nullopt;
      left_in_run *= from.shape[old];
    }
    strides[d] = stride;
    stride *= shape[d];
    left_in_run /= shape[d];
  }
  return strides;
}

Shape broadcast(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    std::int64_t& size = result[result.size() - shorter.size() + d];
    require(size == shorter[d] || size == 1 || shorter[d] == 1, op, "shapes {} and {} do not broadcast", a, b);
    if (size == 1) size = shorter[d];
  }
  return result;
}

std::int64_t wrap_dim(std::string_view op, std::int64_t dim, std::int64_t rank) {
  const std::int64_t count = std::max<std::int64_t>(rank, 1);
  require(dim >= -count && dim < count, op, "expected a dimension in [{}, {}], got {}", -count, count - 1, dim);
  return dim < 0 ? dim + count : dim;
}

std::vector<bool> dim_mask(std::string_view op, const Shape& dims, std::int64_t rank) {
  std::vector<bool> mask(std::max<std::int64_t>(rank, 1));
  for (const std::int64_t dim : dims) {
    const std::int64_t d = wrap_dim(op, dim, rank);
    require(!mask[d], op, "dimension {} appears twice in {}", d, dims);
    mask[d] = true;
  }
  mask.resize(rank);
  return mask;
}

Shape inverse(const Shape& order) {
  Shape result(order.size());
  for (std::int64_t d = 0; d < std::ssize(order); ++d) result[order[d]] = d;
  return result;
}

}  // namespace autograd::detail
