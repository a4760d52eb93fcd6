#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/errors.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail {

namespace {

struct TypeFacts {
  std::string_view name;
  std::size_t size;
};

TypeFacts facts_of(cudnnDataType_t type) noexcept {
  switch (type) {
    case CUDNN_DATA_HALF: return {"half", 2};
    case CUDNN_DATA_BFLOAT16: return {"bfloat16", 2};
    case CUDNN_DATA_FP8_E4M3: return {"float8_e4m3", 1};
    case CUDNN_DATA_FP8_E5M2: return {"float8_e5m2", 1};
    case CUDNN_DATA_FLOAT: return {"float", 4};
    case CUDNN_DATA_DOUBLE: return {"double", 8};
    case CUDNN_DATA_INT8: return {"int8", 1};
    case CUDNN_DATA_UINT8: return {"uint8", 1};
    case CUDNN_DATA_INT32: return {"int32", 4};
    case CUDNN_DATA_INT64: return {"int64", 8};
    case CUDNN_DATA_BOOLEAN: return {"bool", 1};
    default: return {"unknown", 1};
  }
}

/// The axis that is the `position`th from the innermost.
int axis_at(int position, int rank, Order order) {
  if (order != Order::channels_last || rank < 3) return rank - 1 - position;
  if (position == 0) return 1;
  return position == rank - 1 ? 0 : rank - position;
}

std::string_view format_name(Order order, int rank) {
  constexpr std::array first{"NCW", "NCHW", "NCDHW"};
  constexpr std::array last{"NWC", "NHWC", "NDHWC"};
  if (order == Order::strided) return "strided";
  if (rank < 3 || rank > 5) return order == Order::channels_first ? "packed" : "channels-last";
  return (order == Order::channels_first ? first : last)[rank - 3];
}

}  // namespace

std::size_t size_of(cudnnDataType_t type) noexcept { return facts_of(type).size; }
std::string_view name_of(cudnnDataType_t type) noexcept { return facts_of(type).name; }

Layout::Layout(cudnnDataType_t type, Order order, Ints dims, Alignment alignment)
    : type_{type}, order_{order}, rank_{static_cast<int>(dims.size())}, alignment_{alignment} {
  std::ranges::copy(dims, dims_.begin());
  std::uint64_t stride = 1;  // unsigned, so that it may wrap until measure() refuses the shape
  for (int position = 0; position < rank_; ++position) {
    const int axis = axis_at(position, rank_, order);
    strides_[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(dims[axis]);
  }
  measure();
}

Layout::Layout(cudnnDataType_t type, Ints dims, Ints strides, Alignment alignment)
    : type_{type}, order_{Order::strided}, rank_{static_cast<int>(dims.size())}, alignment_{alignment} {
  std::ranges::copy(dims, dims_.begin());
  std::ranges::copy(strides, strides_.begin());
  require(std::ranges::min(strides) >= 1, "every stride must be at least 1, but they are {}", strides);
  measure();
}

void Layout::measure() {
  require(std::ranges::min(dims()) >= 1, "every dimension must be at least 1, but they are {}", dims());
  require(std::has_single_bit(alignment_.bytes) && alignment_.bytes >= size_of(type_),
          "the alignment must be a power of two, and at least the {} bytes of one {}, but it is {}", size_of(type_),
          name_of(type_), alignment_.bytes);
  alignment_.bytes = std::min(alignment_.bytes, Alignment::full);

  std::int64_t count = 1;
  std::int64_t size = 1;
  std::int64_t product = 0;
  bool overflow = false;
  for (int axis = 0; axis < rank_; ++axis) {
    overflow |= __builtin_mul_overflow(count, dims_[axis], &count);
    overflow |= __builtin_mul_overflow(dims_[axis] - 1, strides_[axis], &product);
    overflow |= __builtin_add_overflow(size, product, &size);
  }
  overflow |= __builtin_mul_overflow(size, size_of(type_), &product);
  require(!overflow, "a {} tensor of {} has more bytes than 63 bits can count", name_of(type_), dims());
  count_ = count;
  size_ = size;
}

bool Layout::is_packed_as(Order order) const {
  std::int64_t expected = 1;
  for (int position = 0; position < rank_; ++position) {
    const int axis = axis_at(position, rank_, order);
    if (dims_[axis] > 1 && strides_[axis] != expected) return false;
    expected *= dims_[axis];
  }
  return true;
}

bool Layout::may_overlap_itself() const {
  std::vector<int> axes(rank_);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int axis) { return strides_[axis]; });
  std::int64_t reach = 0;
  for (const int axis : axes) {
    if (dims_[axis] > 1 && strides_[axis] <= reach) return true;
    reach += (dims_[axis] - 1) * strides_[axis];
  }
  return false;
}

std::string Layout::to_string() const {
  std::string text = fmt::format("{} {} {}", name_of(type_), format_name(order_, rank_), dims());
  if (order_ == Order::strided) text += fmt::format(" by {}", strides());
  if (alignment_ != Alignment{}) text += fmt::format(" aligned to {}", alignment_.bytes);
  return text;
}

Layout packed(cudnnDataType_t type, Order order, const std::vector<std::int64_t>& dims, Alignment alignment) {
  return {type, order, dims, alignment};
}

std::vector<std::int64_t> dims_of(const Layout& layout) { return {layout.dims().begin(), layout.dims().end()}; }

Layout at_least_4d(const Layout& layout) {
  if (layout.rank() >= 4) return layout;
  std::vector dims = dims_of(layout);
  std::vector strides(layout.strides().begin(), layout.strides().end());
  if (layout.rank() == 3) {
    strides.insert(strides.begin() + 2, strides[2] * dims[2]);
    dims.insert(dims.begin() + 2, 1);
  }
  dims.resize(4, 1);
  strides.resize(4, 1);
  if (layout.order() != Order::strided) return packed(layout.type(), layout.order(), dims, layout.alignment());
  return {layout.type(), dims, strides, layout.alignment()};
}

std::optional<Order> evident_order(const Layout& layout) {
  for (int axis = layout.rank() - 1; axis >= 2 && layout.dim(1) > 1; --axis) {
    if (layout.dim(axis) > 1)
      return layout.strides()[1] < layout.strides()[axis] ? Order::channels_last : Order::channels_first;
  }
  return std::nullopt;
}

Layout settled(const Layout& layout, Order order) {
  if (layout.is_packed_as(order)) return packed(layout.type(), order, dims_of(layout), layout.alignment());
  if (layout.order() != Order::strided) return layout;
  order = evident_order(layout).value_or(order);
  std::vector strides(layout.strides().begin(), layout.strides().end());
  // From the outermost, each takes the stride before it, so that one with gaps shows where cuDNN looks for it.
  std::int64_t outer = 1;
  int long_axes = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.dim(axis) > 1) outer = std::max(outer, strides[axis] * layout.dim(axis)), ++long_axes;
  }
  for (int position = layout.rank() - 1; position >= 0; --position) {
    const int axis = axis_at(position, layout.rank(), order);
    if (layout.dim(axis) > 1) {
      outer = strides[axis], --long_axes;
    } else {
      strides[axis] = long_axes > 0 ? outer : 1;
    }
  }
  return {layout.type(), layout.dims(), strides, layout.alignment()};
}

Layout batch_slice(const Layout& layout, std::int64_t size) {
  if (size == layout.dim(0)) return layout;
  std::vector dims = dims_of(layout);
  dims[0] = size;
  const Alignment alignment{std::gcd(layout.alignment().bytes, size * layout.strides()[0] * size_of(layout.type()))};
  if (layout.order() != Order::strided) return packed(layout.type(), layout.order(), dims, alignment);
  return {layout.type(), dims, layout.strides(), alignment};
}

}  // namespace cudnnxx::detail
